"""A plan that looks inside a fit, and the databases that the tests of plans share."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

import reldl
from reldl.models.fitting.plan import Plan
from tests.shops import CHURN, QUICK, database

DB = 300


class Spy(Plan):
    """Keeps what the plans before it made."""

    def network(self, untrained, context):
        self.gnn, self.context = untrained, context
        return untrained

    def training_data(self, training_data, context):
        self.seen = training_data
        return training_data


@cache
def spied():
    reldl.fit(database(DB), CHURN, model=replace(QUICK, max_steps=1), plans=[spy := Spy()])
    examples = spy.seen.examples[-200:]
    spy.batch = spy.gnn.loader(spy.context.point_in_time).batch(examples.seeds, examples.features)
    return spy


@cache
def table(classes=2):
    """One table, in which `x` tells the label, and two thirds of the labels are missing."""
    random = np.random.default_rng(0)
    x, noise = random.normal(size=900), {f"noise{i}": random.normal(size=900) for i in range(3)}
    y = np.digitize(x + 0.2 * random.normal(size=900), [0, 1][: classes - 1])
    labels = pl.Series([str(v) if i % 3 == 0 else None for i, v in enumerate(y)])
    frame = pl.DataFrame({"x": x, **noise, "y": labels == "1" if classes == 2 else labels})
    return frame, reldl.connect(frame)

"""Link completion in time: the rows that will link to an entity in the next horizon."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.compute import Aggregator
from reldl.features.aggregates.features import Feature, candidates
from reldl.features.aggregates.paths import Anchor
from reldl.features.encoding.columns import Number
from reldl.features.graph.context import child_links
from reldl.features.graph.walk import CUTOFF
from reldl.utils.jit import Array

MOST_TARGETS = 96
_FEWEST_KNOWN = 20


def event_links(schema: Schema, entity: str) -> list[Link]:
    """The links along which rows go on arriving after the entity's own."""
    children = child_links(schema, entity)
    return [x for x in children if schema[x.child].is_timed and x not in schema[x.child].time_from]


def coming_links(snapshot: Snapshot, entity: str, seeds: Array, unit: int) -> Array:
    """`[seeds, targets]` about the `unit` before each seed's cutoff: whether rows came along each path, how many,
    and the means of their values. Each is standardised, and NaN where there is nothing to average.
    """
    features = list(islice(_features(snapshot, entity, int(seeds[:, CUTOFF].max())), MOST_TARGETS))
    table = np.empty((len(features), len(seeds)), np.float32)
    Aggregator(snapshot).fill(table, dict(enumerate(features)), seeds, unit)
    columns = []
    for feature, values in zip(features, table, strict=True):
        if feature.statistic == "count":
            columns += [(values > 0).astype(np.float32), np.where(values > 0, values, np.nan)]
        else:
            columns.append(values)
    found = [_standard(x) for x in columns if _varies(x)][:MOST_TARGETS]
    return np.array(found, np.float32).reshape(len(found), len(seeds)).T.copy()


def _features(snapshot: Snapshot, entity: str, until: int) -> Iterator[Feature]:
    """Counts first, so that a wide table cannot crowd them out."""
    links = event_links(snapshot.schema, entity)
    ahead = [
        x
        for x in candidates(snapshot, entity, until)
        if x.path.anchor == Anchor(entity) and x.path.down and x.path.down[0] in links
    ]
    yield from (x for x in ahead if (x.statistic, x.window) == ("count", "in 1 horizon"))
    means = (x for x in ahead if (x.statistic, x.window) == ("mean", "ever"))
    yield from (x._replace(window="in 1 horizon") for x in means)


def _varies(values: Array) -> bool:
    known = values[~np.isnan(values)]
    return len(known) >= _FEWEST_KNOWN and bool(np.ptp(known))


def _standard(values: Array) -> Array:
    scores = Number.fit(pl.Series(values)).normal_scores(values.astype(np.float64))
    return np.where(np.isnan(values), np.nan, scores)

"""Link completion in time: the rows that will link to an entity in the next horizon."""

import numpy as np
import polars as pl

from reldl.data.schema import Link, Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.compute import Aggregator
from reldl.features.aggregates.features import Feature, candidates
from reldl.features.aggregates.paths import Anchor
from reldl.features.encoding.columns import Number
from reldl.features.graph.context import child_links
from reldl.features.graph.visits import Visits
from reldl.utils.jit import Array

MOST_TARGETS = 96
_FEWEST_KNOWN = 20


def event_links(schema: Schema, entity: str) -> list[Link]:
    """The links along which rows go on arriving after the entity's own."""
    return [
        link
        for link in child_links(schema, entity)
        if schema[link.child].is_timed and link not in schema[link.child].time_from
    ]


def coming_links(snapshot: Snapshot, entity: str, seeds: Array, unit: int) -> Array:
    """`[seeds, targets]` about the `unit` before each seed's cutoff.

    The targets are whether rows came along each path, how many, and the means of their values. Each is
    standardised, and NaN where there is nothing to average.
    """
    until = int(Visits.of(seeds).cutoffs.max())
    features = _target_features(snapshot, entity, until)[:MOST_TARGETS]
    table = np.empty((len(features), len(seeds)), np.float32)
    Aggregator(snapshot).fill(table, dict(enumerate(features)), seeds, unit)
    columns = []
    for feature, values in zip(features, table, strict=True):
        if feature.statistic == "count":
            columns += [(values > 0).astype(np.float32), np.where(values > 0, values, np.nan)]
        else:
            columns.append(values)
    targets = [_standard(column) for column in columns if _varies(column)][:MOST_TARGETS]
    return np.array(targets, np.float32).reshape(len(targets), len(seeds)).T.copy()


def _target_features(snapshot: Snapshot, entity: str, until: int) -> list[Feature]:
    """Counts first, so that a wide table cannot crowd them out."""
    links = event_links(snapshot.schema, entity)
    counts = []
    means = []
    for feature in candidates(snapshot, entity, until):
        path = feature.path
        if path.anchor != Anchor(entity) or not path.down or path.down[0] not in links:
            continue
        if feature.statistic == "count" and feature.window == "in 1 horizon":
            counts.append(feature)
        elif feature.statistic == "mean" and feature.window == "ever":
            means.append(feature._replace(window="in 1 horizon"))
    return counts + means


def _varies(values: Array) -> bool:
    known = values[~np.isnan(values)]
    return len(known) >= _FEWEST_KNOWN and bool(np.ptp(known))


def _standard(values: Array) -> Array:
    scores = Number.fit(pl.Series(values)).normal_scores(values.astype(np.float64))
    return np.where(np.isnan(values), np.nan, scores)

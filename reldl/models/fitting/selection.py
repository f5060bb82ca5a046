"""Choosing summaries under a budget, on a sample of the training labels."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from scipy.stats import rankdata

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import Feature, candidates
from reldl.features.aggregates.past_labels import past_label_features
from reldl.models.scoring.summaries import Summaries
from reldl.models.training.boosters import has_lightgbm
from reldl.models.training.examples import Examples
from reldl.models.training.trees import usefulness
from reldl.task.labels.examples import Labels
from reldl.utils.jit import Array

_SAMPLE = 8192
_MOST_CANDIDATES = 40_000
_CHUNK = 2000
_SHORTLIST = 1000
_MOST_FEATURES = 192
_MOST_CELLS = 2**28


def choose(
    empty: Summaries,
    snapshot: Snapshot,
    labels: Labels,
    training: Array,
    weights: Array,
    until: int,
    seed: int,
) -> Summaries:
    """Shortlist the candidates one by one, then let a small forest rank them together."""
    sample = np.sort(np.random.default_rng(seed).permutation(training)[:_SAMPLE])
    rows, cutoffs, targets = labels.rows[sample], labels.cutoffs[sample], labels.targets[sample]
    inputs = empty.inputs
    features: list[Feature] = []
    table = np.empty((0, len(sample)), np.float32)
    past_labels = past_label_features(inputs.task, snapshot, labels)
    for chunk in _chunks(
        chain(past_labels, candidates(inputs.point_in_time(snapshot), inputs.task.entity, until))
    ):
        features += chunk
        table = np.concatenate([table, replace(empty, features=chunk)(snapshot, rows, cutoffs).T])
        kept = _shortlist(table, targets)
        features, table = [features[i] for i in kept], table[kept]
    if not features:
        return empty
    if has_lightgbm():
        gains = usefulness(Examples(rows, table.T, targets, weights[sample]), seed)
    else:
        gains = _strengths(table, targets)
    budget = min(max(_MOST_CELLS // len(labels.rows), 16), _MOST_FEATURES)
    return replace(empty, features=[features[i] for i in np.argsort(-gains, kind="stable")[:budget]])


def _chunks(features: Iterator[Feature]) -> Iterator[list[Feature]]:
    features = islice(features, _MOST_CANDIDATES)
    while chunk := list(islice(features, _CHUNK)):
        yield chunk


def _shortlist(table: Array, targets: Array) -> Array:
    """The features that vary and repeat no nearer one; if too many, those most correlated with the label."""
    bits = table.view(np.uint32)
    firsts = {bits[i].tobytes(): i for i in np.flatnonzero((bits != bits[:, :1]).any(1))[::-1]}
    kept = np.array(sorted(firsts.values()), np.int64)
    if len(kept) <= _SHORTLIST:
        return kept
    return kept[np.sort(np.argsort(-_strengths(table[kept], targets), kind="stable")[:_SHORTLIST])]


def _strengths(values: Array, targets: Array) -> Array:
    """How strongly each feature alone is correlated with the label."""
    # Which side of its middle a value falls on is blind to outliers and needs no sorting of the whole.
    middles = np.sort(np.nan_to_num(values[:, :: max(values.shape[1] // 256, 1)], nan=-np.inf), 1)
    middles = middles[:, middles.shape[1] // 2, None]
    signs = (values > middles).astype(np.float32) - (values < middles)
    signs -= signs.mean(1, keepdims=True)
    parts = (
        rankdata(targets)[:, None]
        if targets.dtype.kind == "f"
        else targets
        if targets.ndim == 2
        else targets[:, None] == np.unique(targets)
    )
    strengths: Array = np.square(signs @ parts.astype(np.float32)).sum(1) / np.maximum(
        np.einsum("ij,ij->i", signs, signs), 1
    )
    return strengths

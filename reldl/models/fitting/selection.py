"""Choosing features under a budget, on a sample of the training labels."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
from scipy.stats import rankdata

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import Feature
from reldl.features.blocks.base import FeatureBlock, TrainingRows, fit_blocks
from reldl.features.pipeline import FeaturePipeline
from reldl.models.training.boosters import has_lightgbm
from reldl.models.training.examples import Examples
from reldl.models.training.trees import usefulness
from reldl.task.labels.examples import Labels
from reldl.utils.jit import Array

_SAMPLE = 8192
_MOST_CANDIDATES = 40_000
_CHUNK = 2000
_SHORTLIST = 1000
_FEWEST_FEATURES = 16
_MOST_FEATURES = 192
_MOST_CELLS = 2**28


def select_features(
    pipeline: FeaturePipeline,
    snapshot: Snapshot,
    labels: Labels,
    weights: Array,
    seed: int,
    *,
    until: int | None = None,
    blocks: Sequence[FeatureBlock] | None = None,
) -> FeaturePipeline:
    """The pipeline with the candidates that tell most about the training labels, the most useful first.

    Candidates are shortlisted one by one, and then a small forest ranks them together.

    Args:
        pipeline: Fitted but for its features.
        snapshot: What `pipeline.snapshot` gave.
        labels: Only those for training are read.
        weights: One for each label.
        seed: For the sample and the forest.
        until: Candidates are proposed from the rows before this. By default, those that training sees.
        blocks: Those that propose candidates. By default, every registered block.
    """
    if until is None:
        until = pipeline.task.trained_until(labels)
    training = TrainingRows(pipeline.task, snapshot, pipeline.point_in_time(snapshot), labels, until)
    if blocks is None:
        blocks = fit_blocks(training)
    sample = np.sort(np.random.default_rng(seed).permutation(labels.of("train"))[:_SAMPLE])
    rows = labels.rows[sample]
    cutoffs = labels.cutoffs[sample]
    targets = labels.targets[sample]

    features: list[Feature] = []
    values = np.empty((0, len(sample)), np.float32)
    for chunk in _chunks(chain.from_iterable(block.candidates(training) for block in blocks)):
        inputs = pipeline.with_features(chunk, blocks).transform(snapshot, rows, cutoffs)
        features += chunk
        values = np.concatenate([values, inputs.features.T])
        del inputs  # The chunk's values would otherwise be held twice while the next is computed.
        kept = _shortlist(values, targets)
        features = [features[i] for i in kept]
        values = values[kept]
    if not features:
        return pipeline.with_features([])

    count = min(max(_MOST_CELLS // len(labels.rows), _FEWEST_FEATURES), _MOST_FEATURES)
    best = most_useful(Examples(rows, values.T, targets, weights[sample]), count, seed)
    return pipeline.with_features([features[i] for i in best], blocks)


def most_useful(examples: Examples, count: int, seed: int) -> Array:
    """The positions of the `count` features from which a small forest gains most, the best first.

    If LightGBM cannot load, they are those most correlated with the label.
    """
    if has_lightgbm():
        return highest(usefulness(examples, seed), count)
    return highest(_correlations(examples.features.T, examples.labels), count)


def highest(scores: Array, count: int) -> Array:
    """The positions of the highest scores. Of equal ones, the earlier goes first."""
    return np.argsort(-scores, kind="stable")[:count]


def _chunks(features: Iterator[Feature]) -> Iterator[list[Feature]]:
    features = islice(features, _MOST_CANDIDATES)
    while chunk := list(islice(features, _CHUNK)):
        yield chunk


def _shortlist(values: Array, targets: Array) -> Array:
    """The features that vary and repeat no earlier one; if too many, those most correlated with the label."""
    bits = values.view(np.uint32)
    varying = np.flatnonzero((bits != bits[:, :1]).any(1))
    # Going backwards leaves the first of each set of equal features.
    firsts = {bits[i].tobytes(): i for i in varying[::-1]}
    kept = np.array(sorted(firsts.values()), np.int64)
    if len(kept) <= _SHORTLIST:
        return kept
    best = highest(_correlations(values[kept], targets), _SHORTLIST)
    return kept.take(np.sort(best))


def _correlations(values: Array, targets: Array) -> Array:
    """How strongly each row of `[features, examples]` alone is correlated with the label."""
    # Which side of its median a value falls on is blind to outliers and needs no sorting of the whole.
    thinned = values[:, :: max(values.shape[1] // 256, 1)]
    ordered = np.sort(np.nan_to_num(thinned, nan=-np.inf), 1)
    medians = ordered[:, ordered.shape[1] // 2, None]
    signs = (values > medians).astype(np.float32) - (values < medians)
    signs -= signs.mean(1, keepdims=True)

    if targets.dtype.kind == "f":
        target_columns = rankdata(targets)[:, None]
    elif targets.ndim == 2:
        target_columns = targets
    else:
        target_columns = targets[:, None] == np.unique(targets)
    covariances = signs @ target_columns.astype(np.float32)
    variances = np.einsum("ij,ij->i", signs, signs)
    correlations: Array = np.square(covariances).sum(1) / np.maximum(variances, 1)
    return correlations

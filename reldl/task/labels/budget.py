"""Keeping as many labels as a fit can afford."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reldl.data.snapshot.memory import affordable_labels
from reldl.task.labels.cutoffs import SPLITS
from reldl.task.labels.examples import Labels

_MOST_LABELS = 1_200_000
_HELD_OUT_SHARE = 0.1
_RANKING_COST = 12
"""A ranking label comes with a slate of items, and takes the memory of so many others."""


def within_budget(labels: Labels, memory_limit: int | None, seed: int) -> Labels:
    """A random part of each split, if there are too many. Training keeps its rare classes, and weighs them down."""
    budget = min(affordable_labels(memory_limit), _MOST_LABELS) if memory_limit else _MOST_LABELS
    budget //= _RANKING_COST if labels.kind == "ranking" else 1
    if len(labels.rows) <= budget:
        return labels
    training, *held_out = map(labels.of, SPLITS)
    random, weights = np.random.default_rng(seed), np.ones(len(labels.rows))
    most = int(_HELD_OUT_SHARE * budget)
    chances = _chances(labels, training, budget - sum(min(len(x), most) for x in held_out))
    weights[training] = chances.min(initial=1) / chances
    kept = [training[random.random(len(training)) < chances]]
    kept += [np.sort(random.choice(places, min(len(places), most), replace=False)) for places in held_out]
    places = np.concatenate(kept)
    weights = weights[places] * (1 if labels.weights is None else labels.weights[places])
    return replace(
        labels,
        whole=labels,
        rows=labels.rows[places],
        cutoffs=labels.cutoffs[places],
        values=labels.values.gather(places),
        splits=labels.splits.gather(places),
        weights=None if labels.weights is None and (weights == 1).all() else weights,
    )


def _chances(labels: Labels, training: NDArray[np.int64], room: int) -> NDArray[np.float64]:
    """Of each label being kept. A class keeps its share, or a tenth of an even share if that is more."""
    classes = np.zeros(len(training), np.int64)
    if labels.kind in ("binary", "multiclass"):
        classes = labels.targets[training].astype(np.int64)
    counts = np.bincount(classes).clip(1)
    floors = np.minimum(counts, room / len(counts) / 10)
    lifted = floors > counts * room / counts.sum()
    rate = (room - floors[lifted].sum()) / counts[~lifted].sum()
    chances: NDArray[np.float64] = np.where(lifted, floors / counts, min(rate, 1))[classes]
    return chances

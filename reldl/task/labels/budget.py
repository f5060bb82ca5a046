"""Keeping as many labels as a fit can afford."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reldl.data.snapshot.memory import affordable_labels
from reldl.task.labels.examples import Labels

_MOST_LABELS = 1_200_000
_HELD_OUT_SHARE = 0.1


def within_budget(labels: Labels, memory_limit: int | None, seed: int) -> Labels:
    """A random part of each split, if there are too many. Training keeps its rare classes, and weighs them down."""
    budget = min(affordable_labels(memory_limit), _MOST_LABELS) if memory_limit else _MOST_LABELS
    budget //= labels.task_kind.label_cost
    if len(labels.rows) <= budget:
        return labels

    training = labels.of("train")
    held_out = [labels.of("val"), labels.of("test")]
    held_out_sizes = [min(len(indices), int(_HELD_OUT_SHARE * budget)) for indices in held_out]
    probabilities = _keeping_probabilities(labels, training, room=budget - sum(held_out_sizes))
    random = np.random.default_rng(seed)
    kept_by_split = [training[random.random(len(training)) < probabilities]]
    for indices, size in zip(held_out, held_out_sizes, strict=True):
        kept_by_split.append(np.sort(random.choice(indices, size, replace=False)))
    kept = np.concatenate(kept_by_split)

    weights = np.ones(len(labels.rows))
    weights[training] = probabilities.min(initial=1) / probabilities
    weights = weights[kept]
    if labels.weights is not None:
        weights *= labels.weights[kept]
    is_weighted = labels.weights is not None or (weights != 1).any()
    return replace(
        labels,
        whole=labels,
        rows=labels.rows[kept],
        cutoffs=labels.cutoffs[kept],
        values=labels.values.gather(kept),
        splits=labels.splits.gather(kept),
        weights=weights if is_weighted else None,
    )


def _keeping_probabilities(labels: Labels, training: NDArray[np.int64], room: int) -> NDArray[np.float64]:
    """Of each training label. A class keeps its share, or a tenth of an even share if that is more."""
    classes = np.zeros(len(training), np.int64)
    if labels.task_kind.has_one_class:
        classes = labels.targets[training].astype(np.int64)
    counts = np.bincount(classes).clip(1)
    floors = np.minimum(counts, room / len(counts) / 10)
    is_rare = floors > counts * room / counts.sum()
    usual_rate = (room - floors[is_rare].sum()) / counts[~is_rare].sum()
    probabilities: NDArray[np.float64] = np.where(is_rare, floors / counts, min(usual_rate, 1))[classes]
    return probabilities

"""Which examples each training step learns from."""

from collections.abc import Iterator

import numpy as np

from reldl.models.training.hooks import TrainingData
from reldl.nn.config import GNN
from reldl.utils.jit import Array

_SMALLEST_BATCH = 64
_LARGEST_BATCH = 512
_STEPS_PER_EPOCH = 64
"""What the default batch size aims at, within those bounds."""


def batch_size(config: GNN, examples: int) -> int:
    """How many of so many training examples go into one step."""
    usual = int(np.clip(examples // _STEPS_PER_EPOCH, _SMALLEST_BATCH, _LARGEST_BATCH))
    for hook in config.head_hooks:
        usual = max(usual, hook.batch_size)
    return min(config.batch_size or usual, examples)


def draw_batches(training_data: TrainingData, size: int, seed: int) -> Iterator[Array]:
    """The indices of each step's examples, without end. They follow from the seed alone."""
    weights = training_data.draw_weights
    random = np.random.default_rng(seed)
    for step in range(training_data.opening_steps):
        opening = weights
        for hook in training_data.hooks:
            opening = hook.opening_weights(opening, step)
        yield random.choice(len(opening), size, p=opening / opening.sum())
    yield from _epochs(weights, size, seed)


def _epochs(weights: Array, size: int, seed: int) -> Iterator[Array]:
    """Batches in which examples come up in proportion to their weights, as evenly as can be."""
    random = np.random.default_rng(seed)
    ends = weights.cumsum()
    count = len(weights) - len(weights) % size
    while True:
        # Systematic sampling: evenly spaced points along the weights, with one random offset.
        points = (np.arange(count) + random.random()) * ends[-1] / count
        drawn = np.searchsorted(ends, points, "right").clip(max=len(weights) - 1)
        yield from random.permutation(drawn).reshape(-1, size)

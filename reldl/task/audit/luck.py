"""Inputs that know a row's luck. A trait sets the odds of later rows, but cannot know how they fell."""

import numpy as np

from reldl.task.audit.aftermath import Stream
from reldl.task.audit.association import FEWEST_ROWS, ranks
from reldl.task.audit.undated import Undated
from reldl.utils.jit import Array

_CLEAR = 3.5
"""In standard errors."""
_FAINTEST_CORRELATION = 0.05
_FEWEST_WITH_TWO = 12
_MOSTLY_ONE = 0.6
"""If such a share of the owners have exactly one row, it is part of a routine and does not come by chance."""


def holds_the_luck(numbers: Array, halves: Array) -> bool:
    """Whether numbers were computed from the rows that two `halves` average, however noisily.

    Given a trait, each half has its own luck. Given their stored average, what one half has more the other has less.
    """
    is_known = ~np.isnan(halves).any(0) & ~np.isnan(numbers)
    if is_known.sum() < FEWEST_ROWS:
        return False
    noise = 1 / np.sqrt(is_known.sum())
    stored = ranks(numbers[is_known])
    first, second = (ranks(half[is_known]) for half in halves)
    correlation = first @ second
    # The halves of a fixed set, such as a race's places, are opposed whatever is given.
    if correlation < -2 * noise:
        return False

    first_rest = first - (first @ stored) * stored
    second_rest = second - (second @ stored) * stored
    partial = first_rest @ second_rest / max(np.linalg.norm(first_rest) * np.linalg.norm(second_rest), 1e-9)
    return bool(partial <= min(correlation, 0) - _CLEAR * noise and partial < -_FAINTEST_CORRELATION)


def promises_a_row(undated: Undated, stream: Stream) -> bool:
    """Whether one of the input's values comes with at least a row of the stream, where luck would leave many without.

    If rows come by chance, at whatever rates, the owners with none number at least (those with one)² over twice those
    with two. A value that is set by the first such row breaks that bound.
    """
    # What comes at once, as an answer does to a question, does not come by chance.
    if undated.counts(stream.family) or not stream.is_slow:
        return False
    flags = np.hstack([undated.flags, 1 - undated.flags])
    none, one, two = (stream.counts[:, None] == np.arange(3)).T.astype(np.float32) @ flags
    expected = one**2 / (2 * two.clip(1))
    noise = np.sqrt(expected + expected**2 * (4 / one.clip(1) + 1 / two.clip(1))).clip(1)
    is_short = (two >= _FEWEST_WITH_TWO) & (none < expected / 2) & (expected - none >= _CLEAR * noise)
    is_routine = one >= _MOSTLY_ONE * flags.sum(0)

    # Where the rows without the flag fall short too, rows do not come by chance.
    opposite = np.roll(np.arange(len(none)), len(none) // 2)
    others_have_none = none[opposite] > np.maximum(expected, expected[opposite])
    return bool((is_short & others_have_none & ~is_routine).any())

"""When to predict, and which cutoffs train, validate and test."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from reldl.task.labels.span import Span
from reldl.utils.errors import Error, unknown
from reldl.utils.times import DAY, Duration, Moment, midnight, show, to_instant

SPLITS = ("train", "val", "test")

_TRAIN, _VAL, _TEST = range(len(SPLITS))
_TURNS = (_TRAIN, _TRAIN, _VAL, _TRAIN, _TEST, _TRAIN, _TRAIN)
"""The splits to which a stratum's examples go in turn. Training comes first, so that it has every class."""
_HELD_OUT_SHARE = 0.15
_HELD_OUT_ENOUGH = 5000
_WORTH_TAKING = 0.2


def latest_first(span: Span, horizon: Duration) -> Iterator[int]:
    """Midnights whose windows lie in the span and do not overlap, from the last backwards."""
    if span.cutoffs:
        limit = span.complete
        for cutoff in reversed(span.cutoffs):
            if horizon.after(cutoff) <= limit:
                yield cutoff
                limit = cutoff
        return
    cutoff = midnight(horizon.before(span.complete))
    while cutoff > span.start:
        yield cutoff
        cutoff = midnight(horizon.before(cutoff))


def split_by_time(cutoffs: NDArray[np.int64], horizon: Duration) -> NDArray[np.int64]:
    """Each example's index in `SPLITS`: the latest test, and those before them validate.

    It is -1 where the window would reach into a later split.
    """
    times, time_indices, counts = np.unique(cutoffs, return_inverse=True, return_counts=True)
    labels_wanted = min(_HELD_OUT_SHARE * len(cutoffs), _HELD_OUT_ENOUGH)
    splits = np.full(len(times), -1)
    end = len(times)
    for split in (_TEST, _VAL):
        if not end:
            break
        times_wanted = int(np.searchsorted(counts[:end][::-1].cumsum(), labels_wanted)) + 1
        # A split takes at most a quarter of the times, and leaves one for each earlier split if it can.
        start = max(end - times_wanted, end - len(times) // 4, split)
        start = min(start, end - 1)
        earlier_end = bisect_right(times, times[start], hi=start, key=horizon.after)
        if earlier_end:
            # Where rows come in bursts, a split takes the rest of its burst, which no other split could use.
            free = int(np.searchsorted(times, horizon.after(times[earlier_end - 1])))
            if counts[free:start].sum() > _WORTH_TAKING * counts[start:end].sum():
                start = free
        splits[start:end] = split
        end = earlier_end
    splits[:end] = _TRAIN
    return splits[time_indices]


def split_at_random(strata: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each example's index in `SPLITS`, with every stratum shared out alike. It is the same each time."""
    order = np.lexsort([np.random.default_rng(0).random(len(strata)), strata])
    position_in_stratum = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    splits = np.empty(len(strata), np.int64)
    splits[order] = np.array(_TURNS)[position_in_stratum % len(_TURNS)]
    return splits


def too_short(span: Span, horizon: Duration, cutoff_count: int, column: str | None) -> Error:
    """The error for a history that leaves no training labels."""
    check = "the SQL returns rows" if column is None else f"column {column!r} has values"
    return Error(
        f"The history is too short: the data runs from {show(midnight(span.start))} to "
        f"{show(midnight(span.end))} ({(span.end - span.start) // DAY} days), and with a horizon of {horizon} "
        f"there are labels at {cutoff_count} cutoffs. Training, validation and testing each need labels, "
        f"a horizon apart. Shorten the horizon, load more history, or check that {check}."
    )


def read_cutoffs(given: Mapping[str, Iterable[Moment]], horizon: Duration) -> dict[str, list[int]]:
    """The user's own cutoffs, checked and sorted."""
    if not isinstance(given, Mapping) or not {"train", "val"} <= given.keys():
        raise Error('`cutoffs` must be {"train": [...], "val": [...]}, with "test" if you want one.')
    for name in given.keys() - SPLITS:
        raise unknown("split", name, SPLITS, "`cutoffs`")
    splits = {}
    for name in SPLITS:
        if name not in given:
            continue
        is_single = isinstance(given[name], str) or not isinstance(given[name], Iterable)
        moments = [given[name]] if is_single else given[name]
        splits[name] = sorted({to_instant(str(moment), f"{name} cutoff") for moment in moments})
    check_order(splits, horizon)
    return splits


def check_order(splits: Mapping[str, list[int]], horizon: Duration) -> None:
    """No split's window may reach into a later split. Each split's cutoffs are sorted."""
    for (name, earlier), (later_name, later) in combinations(splits.items(), 2):
        if earlier and later and horizon.after(earlier[-1]) > later[0]:
            raise Error(
                f"The window of the {name} cutoff {show(earlier[-1])} ends on {show(horizon.after(earlier[-1]))}, "
                f"after the first {later_name} cutoff {show(later[0])}, so its labels would tell of the "
                f"{later_name} period. Leave at least the horizon ({horizon}) between splits."
            )

"""How much each undated input says about the training labels, and which ones give them away."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_items
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.association import FEWEST_ROWS, explained, explained_each, indicators, ranks
from reldl.task.audit.excerpt import Excerpt, some_of
from reldl.task.audit.judge import Key, Verdicts
from reldl.task.audit.later_times import later_times
from reldl.task.audit.names import sounds_like_date, sounds_mutable
from reldl.task.audit.undated import Undated, own_inputs, undated_inputs
from reldl.task.labels.clocks import has_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec
from reldl.utils.jit import Array

_MOST_LABELS = 20_000
_SHORT_LIST = 16
_DEFAULT = 0.15
"""A value that such a share of the rows hold."""
# Shares of the label's variance.
_EXACT = 0.998
_COPY = 0.99
_NEAR_COPY = 0.95
_IMPLAUSIBLE = 0.75
_IMPLAUSIBLE_IF_SUSPECT = 0.4
_BESIDE_A_RESULT = 0.1


class Stake(NamedTuple):
    """What depends on one input."""

    share: float
    """Of the variance of the training labels, how much it explains alone."""
    is_measurement: bool = False
    """Whether it takes many values and has no default, unlike a flag or an amount that waits at zero."""
    settles_class: bool = False
    """Whether it tells one of several common classes from the rest all but perfectly."""
    settles_rarer: bool = False
    """Whether leaving its default settles a good part of the rarer label, as a refund settles a return."""
    settles_any: bool = False
    """Whether one of its few values always comes with the same label."""


def stakes(snapshot: Snapshot, entity: str, labels: Labels, latest: bool = True) -> dict[Key, Stake]:
    """For each input that is visible as soon as the entity is, by each entity's latest or earliest label.

    An entity counts once, or any column that tells entities apart would look prescient.
    """
    train = labels.of("train")[:: -1 if latest else 1]
    _, positions, counts = np.unique(labels.rows[train], return_index=True, return_counts=True)
    examples = some_of(train[positions if latest else positions[counts > 1]], _MOST_LABELS)
    if len(examples) < FEWEST_ROWS:
        return {}
    target = label_columns(labels, examples)
    is_binary = labels.task_kind.is_yes_or_no and target.ndim == 1
    found = {}
    for undated, rows in _inputs(Excerpt(snapshot, entity, labels.rows[examples])):
        groups = undated.groups
        # Rows of one parent are often alike, and rightly so. Only a link to a short list is like a column.
        if undated.role == "link" and groups.max() > _SHORT_LIST:
            groups = groups.clip(0, 1)
        found[undated.key] = Stake(
            share=_share(target[rows], groups, undated.numbers),
            is_measurement=undated.numbers is not None
            and bool(np.bincount(groups).max() < _DEFAULT * len(groups)),
            settles_class=labels.task_kind.has_one_class and _settles_class(target[rows], groups),
            settles_rarer=is_binary and _settles_rarer(target[rows], groups),
            settles_any=_settles_any(target[rows], groups),
        )
    return found


def giveaways(
    snapshot: Snapshot,
    task: TaskSpec,
    labels: Labels,
    at_stake: dict[Key, Stake],
    verdicts: Verdicts,
    parts: Collection[str],
) -> Iterator[tuple[Key, str]]:
    """The inputs that predict the labels so well that, with no evidence for them, they are presumed to know them.

    `parts` are the entity's columns that the label is computed from.
    """
    if has_time(snapshot):
        cleared = _traits(snapshot, task, labels, at_stake) | verdicts.early
    else:
        # Without time there is no future, unless a column counts days that cannot be read as times.
        cleared = {(table, name) for table, name in at_stake if not sounds_like_date(name)}
    updated = {table for table, _ in verdicts.late}
    # The outcome takes time, yet no row is still waiting for it. Nothing can then show what comes with it.
    is_finished = task.per_row and bool(task.horizon) and task.entity not in verdicts.cut_short

    def bar(table: str, name: str, stake: Stake) -> float:
        is_quantity = labels.task_kind.is_quantity
        is_seen_open = table in verdicts.cut_short or table not in updated
        if (table, name) in cleared or (is_quantity and is_seen_open):
            # A quote may well be within a few percent of the cost.
            return _EXACT if is_quantity and stake.is_measurement else _COPY
        if is_quantity or (stake.is_measurement and table not in updated and not is_finished):
            return _NEAR_COPY
        return _IMPLAUSIBLE_IF_SUSPECT if table in updated and sounds_mutable(name) else _IMPLAUSIBLE

    reasons = {}
    for key, stake in at_stake.items():
        may_be_result = task.per_row and key not in cleared
        if stake.share >= bar(*key, stake):
            reasons[key] = (
                f"alone, it explains {stake.share:.0%} of the training labels, which is implausible"
            )
        elif may_be_result and stake.settles_rarer:
            reasons[key] = "some of its values come only with the rarer label, which is implausible"
        elif may_be_result and stake.settles_class:
            reasons[key] = "alone, it settles one of the classes, which is implausible"
    yield from reasons.items()

    results = [name for table, name in reasons if table == task.entity and name not in parts]
    for key, stake in at_stake.items() if results and is_finished else ():
        if key[0] == task.entity and key not in cleared and stake.share >= _BESIDE_A_RESULT:
            yield (
                key,
                f"it predicts the label in a table of finished cases that holds results such as {results[0]!r}",
            )


def _traits(snapshot: Snapshot, task: TaskSpec, labels: Labels, at_stake: dict[Key, Stake]) -> set[Key]:
    """A trait predicts an entity's first label as it does the last. An end state does not."""
    if task.per_row or all(stake.share < _IMPLAUSIBLE_IF_SUSPECT for stake in at_stake.values()):
        return set()
    earliest = stakes(snapshot, task.entity, labels, latest=False)
    return {key for key in at_stake.keys() & earliest.keys() if earliest[key].share > at_stake[key].share / 2}


def label_columns(labels: Labels, examples: Array) -> Array:
    """The labels as numbers whose variance means something: ranks, or a flag for each class."""
    if labels.task_kind.has_target:
        return _commonest_items(labels.values.gather(examples))
    target = labels.targets[examples]
    if labels.task_kind.is_quantity:
        return ranks(target)
    if labels.task_kind.has_one_class and labels.classes:
        return indicators(target + 1)  # A class that training never saw is -1.
    return target


def _commonest_items(lists: pl.Series) -> Array:
    """`[lists, items]` flags."""
    items, list_indices = as_items(lists)
    codes = items.rank("dense").to_numpy().astype(np.int64)
    flags = np.zeros((len(lists), _SHORT_LIST), bool)
    for i, code in enumerate(np.argsort(-np.bincount(codes), kind="stable")[:_SHORT_LIST]):
        flags[list_indices[codes == code], i] = True
    return flags


def _share(target: Array, groups: Array, numbers: Array | None) -> float:
    """All of it, if thresholds on the numbers give the labels. Groups of numbers would straddle those thresholds."""
    share = explained(target, groups)
    if numbers is None or share < _IMPLAUSIBLE:
        return share
    if target.ndim == 1 and not np.isnan(numbers).any():
        share = max(share, float(ranks(target) @ ranks(numbers)) ** 2)
    in_order = target[np.argsort(numbers)].reshape(len(target), -1)
    changes = (in_order[1:] != in_order[:-1]).any(1).sum()
    return 1.0 if changes < len(np.unique(in_order, axis=0)) <= _SHORT_LIST else share


def _settles_class(target: Array, groups: Array) -> bool:
    common = (
        target[:, target.mean(0) >= 0.1].astype(float) if target.ndim == 2 else np.empty((len(target), 0))
    )
    return bool((explained_each(common, groups) >= _NEAR_COPY).any())


def _settles_rarer(target: Array, groups: Array) -> bool:
    rare = target == (target.mean() < 0.5)
    set_apart = groups != np.bincount(groups).argmax()
    return bool(set_apart.sum() >= max(FEWEST_ROWS, rare.sum() / 4) and rare[set_apart].mean() >= 0.99)


def _settles_any(target: Array, groups: Array) -> bool:
    values, sizes = np.unique(groups, return_counts=True)
    common = values[sizes >= FEWEST_ROWS] if len(values) <= _SHORT_LIST else ()
    return any(not np.ptp(target[groups == value].astype(float), axis=0).any() for value in common)


def _inputs(excerpt: Excerpt) -> Iterator[tuple[Undated, Array]]:
    """Those of the entities and of their ancestors, each with the entities for which it has a say."""
    snapshot = excerpt.snapshot
    for undated in undated_inputs(excerpt, _lags(excerpt)):
        if undated.role != "dated children":
            yield undated, np.arange(len(excerpt))
    reached = {excerpt.table: (excerpt.rows, np.arange(len(excerpt)))}
    pending = [excerpt.table]
    for table in pending:
        rows, entities = reached[table]
        for link in snapshot.schema[table].links:
            # One entity a parent, again so that telling parents apart counts for nothing.
            parents, linked = np.unique(snapshot.parents(link)[rows], return_index=True)
            linked = linked[parents >= 0]
            if link.parent not in reached and len(linked) >= max(len(excerpt) / 20, 10 * FEWEST_ROWS):
                ancestors = Excerpt(snapshot, link.parent, parents[parents >= 0])
                reached[link.parent] = ancestors.rows, entities[linked]
                pending.append(link.parent)
                for undated in own_inputs(ancestors, _lags(ancestors)):
                    yield undated, entities[linked]


def _lags(excerpt: Excerpt) -> dict[str, Array]:
    times = later_times(excerpt.snapshot, excerpt.table) if has_time(excerpt.snapshot) else ()
    return {time.column: time.lags(excerpt) for time in times}

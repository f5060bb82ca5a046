"""Evidence from the labels: single inputs that predict them implausibly well."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_items
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.association import FEWEST_ROWS, explained, group_numbers, indicators, ranks
from reldl.task.audit.excerpt import Excerpt, some_of
from reldl.task.audit.names import sounds_mutable
from reldl.task.labels.clocks import has_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec
from reldl.utils.jit import Array

_MOST_LABELS = 20_000
_SHORT_LIST = 16
# Shares of the label's variance.
_COPY = 0.95
_IMPLAUSIBLE = 0.75
_IMPLAUSIBLE_IF_SUPPORTED = 0.4


def leaking_columns(
    snapshot: Snapshot, task: TaskSpec, labels: Labels, updated: Collection[str]
) -> dict[tuple[str, str], str]:
    """By (table, column), the inputs that are visible as soon as the entity is, and give its label away."""
    train = labels.of("train")[::-1]
    # One label an entity, or any column that tells entities apart would look prescient.
    _, latest, counts = np.unique(labels.rows[train], return_index=True, return_counts=True)
    examples = some_of(train[latest], _MOST_LABELS)
    if len(examples) < FEWEST_ROWS:
        return {}
    target = label_columns(labels, examples)
    # Only a near copy is suspect where there is no future, or where a number may rightly estimate the label.
    foreseeable = not has_time(snapshot) or labels.task_kind.is_quantity
    # So too if entities have several labels: a trait predicts them all, and an end state only the last.
    oldest_first = train[::-1]
    _, firsts = np.unique(labels.rows[oldest_first], return_index=True)
    earliest = oldest_first[firsts[counts > 1]]
    traits = _shares(snapshot, task.entity, labels, some_of(earliest, _MOST_LABELS))
    leaks = {}
    for table, column, rows, groups in _inputs(Excerpt(snapshot, task.entity, labels.rows[examples])):
        share = explained(target[rows], groups)
        bar = _COPY if foreseeable or traits.get((table, column), 0) > share / 2 else _IMPLAUSIBLE
        if table in updated and sounds_mutable(column) and bar < _COPY:
            bar = _IMPLAUSIBLE_IF_SUPPORTED
        if share >= bar:
            leaks[table, column] = (
                f"alone, it explains {share:.0%} of the training labels, which is implausible"
            )
        elif (
            task.per_row
            and not foreseeable
            and labels.task_kind.is_yes_or_no
            and _is_certain(target[rows], groups)
        ):
            leaks[table, column] = "some of its values come only with the rarer label, which is implausible"
    return leaks


def _shares(snapshot: Snapshot, entity: str, labels: Labels, examples: Array) -> dict[tuple[str, str], float]:
    if len(examples) < FEWEST_ROWS:
        return {}
    target = label_columns(labels, examples)
    inputs = _inputs(Excerpt(snapshot, entity, labels.rows[examples]))
    return {(table, column): explained(target[rows], groups) for table, column, rows, groups in inputs}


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


def _is_certain(target: Array, groups: Array) -> bool:
    """Whether leaving the default settles a good part of the rarer label, as a refund settles a return."""
    rare = target == (target.mean() < 0.5)
    set_apart = groups != np.bincount(groups).argmax()
    return bool(set_apart.sum() >= max(FEWEST_ROWS, rare.sum() / 4) and rare[set_apart].mean() >= 0.99)


def _inputs(excerpt: Excerpt) -> Iterator[tuple[str, str, Array, Array]]:
    """Each table and column, the entities for which it has a say, and their groups."""
    snapshot = excerpt.snapshot
    everyone = np.arange(len(excerpt))
    for column, groups in excerpt.groups.items():
        # Rows of one parent are often alike, and rightly so. Only a link to a short list is like a column.
        crowded = column not in excerpt.inputs and groups.max() > _SHORT_LIST
        yield excerpt.table, column, everyone, groups.clip(0, 1) if crowded else groups
    for link in snapshot.schema[excerpt.table].links:
        parents = snapshot.parents(link)[excerpt.rows]
        # One entity a parent, again so that telling parents apart counts for nothing.
        distinct, linked = np.unique(parents, return_index=True)
        linked = linked[distinct >= 0]
        if len(linked) >= max(len(excerpt) / 20, 10 * FEWEST_ROWS):
            for column, groups in Excerpt(snapshot, link.parent, parents[linked]).groups.items():
                yield link.parent, column, linked, groups
    for family in excerpt.children:
        child = snapshot.schema[family.table]
        if not child.time and set(child.time_from) <= {family.link}:
            counts = np.bincount(family.owners, minlength=len(excerpt))
            yield child.name, family.link.name, everyone, group_numbers(counts.astype(float))
            for column, groups in Excerpt(snapshot, child.name, family.rows).groups.items():
                # Larger numbers and rarer values have higher codes.
                highest = np.zeros(len(excerpt), np.int64)
                np.maximum.at(highest, family.owners, groups)
                if column != family.link.name and np.count_nonzero(counts) >= FEWEST_ROWS:
                    yield child.name, column, everyone[counts > 0], highest[counts > 0]

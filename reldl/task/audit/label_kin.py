"""Columns that were written together with the label, although none of them predicts it well alone."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from reldl.data.discovery.words import names_purchases
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.association import FEWEST_ROWS, explained
from reldl.task.audit.excerpt import Excerpt, Family, some_of
from reldl.task.audit.judge import Key
from reldl.task.audit.luck import holds_the_luck
from reldl.task.audit.target_leakage import label_columns
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec
from reldl.utils.jit import Array

_MOST_ROWS = 2048
_MOST_SUMMANDS = 64
_MOST_COMPARED = 32
_TELLING = 0.9
_MATERIAL = 0.02
_CHANCE = 1.5
"""Over the root of the number of labels, about the most that an input explains by luck."""
_NEARLY_ALL = 0.95
_FEWEST_UNLABELLED = 10


def label_kin(
    snapshot: Snapshot, task: TaskSpec, labels: Labels, parts: dict[str, list[str]]
) -> Iterator[tuple[Key, str]]:
    """With one label a row, whose `parts` are the columns that it is computed from."""
    if not task.per_row:
        return
    training = labels.of("train")
    labelled = Excerpt(snapshot, task.entity, some_of(labels.rows[training], _MOST_ROWS))
    for part in parts.get(task.entity, ()):
        for column in _summands(labelled, part):
            yield (task.entity, column), f"with other columns, it adds up to the label's {part!r}"
    if len(training) >= FEWEST_ROWS:
        examples = some_of(training, _MOST_ROWS)
        rows = Excerpt(snapshot, task.entity, labels.rows[examples])
        for column, other in _telling_equalities(rows, label_columns(labels, examples)):
            yield (task.entity, column), f"whether it equals {other!r} gives the label away"
    if task.column is not None:
        for column in _empty_until_labelled(labelled, task.column):
            yield (task.entity, column), "it is empty on the rows that have no label yet"
    if len(training) >= FEWEST_ROWS and any(table.is_timed for table in snapshot.schema):
        target = label_columns(labels, training).reshape(len(training), -1)[:, 0].astype(float)
        for key in _averages_of_labels(snapshot, task.entity, labels.rows[training], target):
            yield key, f"it was computed from the labels of its own rows in {task.entity!r}"


def outcome_rows(
    snapshot: Snapshot,
    task: TaskSpec,
    labels: Labels,
    parts: dict[str, list[str]],
    shares: Mapping[Key, float],
    has_open_rows: bool,
) -> list[tuple[Key, str]]:
    """Children that inherit the entity's time but may record how it went, as a match's goals or a stay's diagnoses do.

    One table of them shows that the entity lasts a while, so its other such children are not trusted either.
    """
    rows = Excerpt(snapshot, task.entity, some_of(labels.rows[labels.of("train")], _MOST_ROWS))
    if not task.per_row or not rows.is_dated or len(rows) < FEWEST_ROWS:
        return []
    tables = {family.table: snapshot.schema[family.table] for family in rows.children}
    inheriting = [family for family in rows.children if family.link in tables[family.table].time_from]
    families = [family for family in inheriting if not tables[family.table].known_after]
    # The lines of a purchase are what it consists of, and open rows show whether they have their children yet.
    is_in_doubt = bool(task.horizon) and not has_open_rows and not names_purchases(task.entity)
    for family in families:
        share = max((share for (table, _), share in shares.items() if table == family.table), default=0)
        is_material = share >= _MATERIAL + _CHANCE / np.sqrt(len(rows))
        if columns := _columns_that_count(rows, family, parts.get(task.entity, [])):
            reason = f"the label's {' and '.join(map(repr, columns))} count the rows of {family.table!r}"
        elif is_in_doubt and is_material and rows.count(family).max() > 1:
            reason = (
                f"those of {family.table!r} explain {share:.0%} of the labels, have no time of their own, "
                "and nothing shows that they come before the outcome"
            )
        else:
            continue
        return [((each.table, each.link.name), reason) for each in families]
    return []


def _columns_that_count(rows: Excerpt, family: Family, parts: list[str]) -> list[str]:
    """The label's columns, if one of them or their sum is the number of the children."""
    columns = [column for column in parts if column in rows.of_kind("number")]
    counts = rows.count(family)
    if not columns or len(np.unique(counts)) <= 3:
        return []
    numbers = [np.nan_to_num(np.asarray(rows.numbers(column))) for column in columns]
    has_any = counts > 0
    agreement = max(np.sum(counts[has_any] == total[has_any]) for total in (*numbers, np.sum(numbers, 0)))
    return columns if agreement >= max(_NEARLY_ALL * has_any.sum(), FEWEST_ROWS) else []


def _telling_equalities(rows: Excerpt, target: Array) -> Iterator[tuple[str, str]]:
    """Each column that gives the label away by being equal to another, as a winner is to the home team."""
    names = rows.of_kind("category") + [link.name for link in rows.links if len(link.columns) == 1]
    cells = {name: rows.text(name) for name in names[:_MOST_COMPARED]}
    values = {name: set(text.drop_nulls()) for name, text in cells.items()}
    equal = {}
    for first, second in combinations(cells, 2):
        if len(values[first] & values[second]) > 2:
            equal[first, second] = cells[first].eq_missing(cells[second]).to_numpy()
    for pair, is_equal in equal.items():
        if explained(target, is_equal.astype(np.int64)) >= _TELLING:
            # The winner is one side or the other, so it repeats other columns more often than either side does.
            repeats = {
                name: sum(same.sum() for names, same in equal.items() if name in names) for name in pair
            }
            for column, other in (pair, pair[::-1]):
                if repeats[column] >= repeats[other]:
                    yield column, other


def _summands(rows: Excerpt, part: str) -> list[str]:
    """The columns whose sums and differences give `part` exactly, as received less stocked gives rejected."""
    columns = rows.of_kind("number")
    if (
        part not in columns
        or not 2 < len(columns) <= _MOST_SUMMANDS
        or len(rows) < 4 * len(columns) + FEWEST_ROWS
    ):
        return []
    numbers = {column: np.nan_to_num(np.asarray(rows.numbers(column))) for column in columns}
    total = numbers.pop(part)
    others = np.column_stack(list(numbers.values()))
    signs = np.linalg.lstsq(others, total)[0].round().clip(-1, 1)
    is_exact = np.isclose(others @ signs, total, rtol=1e-4, atol=1e-4 * total.std())
    # Both sides being zero shows nothing.
    if np.count_nonzero(total) < FEWEST_ROWS or is_exact[total != 0].mean() < _NEARLY_ALL:
        return []
    return [column for column, sign in zip(numbers, signs, strict=True) if sign]


def _empty_until_labelled(labelled: Excerpt, label: str) -> Iterator[str]:
    """The rows without a label are those that will be scored, so a model cannot lean on what they lack."""
    snapshot = labelled.snapshot
    is_unlabelled = snapshot.frames[labelled.table][label].is_null().to_numpy()
    unlabelled = Excerpt(snapshot, labelled.table, some_of(np.flatnonzero(is_unlabelled), _MOST_ROWS))
    if len(unlabelled) < _FEWEST_UNLABELLED:
        return
    columns = [column for column in labelled.inputs if column != label]
    empty = [column for column in columns if unlabelled.cells(column).is_null().mean() == 1]
    # Rows that lack everything are blanks, and no questions.
    for column in empty if len(empty) < len(columns) else ():
        if (
            labelled.cells(column).is_not_null().sum() * len(unlabelled)
            >= _FEWEST_UNLABELLED * len(labelled) / 2
        ):
            yield column


def _averages_of_labels(snapshot: Snapshot, entity: str, rows: Array, target: Array) -> Iterator[Key]:
    """Columns of the entity's parents, such as a product's return rate."""
    is_first = np.random.default_rng(0).random(len(rows)) < 0.5
    for link in snapshot.schema[entity].links:
        parents = snapshot.parents(link)[rows]
        distinct, owners = np.unique(parents, return_inverse=True)
        with np.errstate(invalid="ignore"):
            halves = np.stack(
                [
                    np.bincount(owners, target * half) / np.bincount(owners, half)
                    for half in (is_first, ~is_first)
                ]
            )
        sampled = some_of(np.flatnonzero(distinct >= 0))
        ancestors = Excerpt(snapshot, link.parent, distinct[sampled])
        for column in ancestors.of_kind("number"):
            if holds_the_luck(np.asarray(ancestors.numbers(column)), halves[:, sampled]):
                yield link.parent, column

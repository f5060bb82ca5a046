"""`reldl.impute`."""

from dataclasses import replace
from typing import overload

import numpy as np
import polars as pl

from reldl.data.reader import Reader
from reldl.data.snapshot.snapshot import Snapshot
from reldl.models.training.budget import Budget
from reldl.models.training.trees import Trees
from reldl.models.unsupervised.cells import Cells
from reldl.models.unsupervised.learning import FEWEST_ROWS, control_for
from reldl.models.unsupervised.order import chunks
from reldl.models.unsupervised.peers import FOLDS
from reldl.models.unsupervised.reconstruction import Clues, Reconstruction
from reldl.models.unsupervised.surroundings import Surroundings
from reldl.models.unsupervised.tables import with_keys
from reldl.task.audit.point_in_time import to_point_in_time
from reldl.task.audit.review import review
from reldl.task.labels.entities import keys_at
from reldl.task.labels.past import visible
from reldl.utils.errors import Error, check_database
from reldl.utils.jit import Array
from reldl.utils.times import NEVER, Duration, Moment, to_instant

_MOST_CLASSES = 64
_MOST_ROWS, _MOST_HELD_OUT = 60_000, 4096
_MOST_OUTPUTS = 400_000
"""Each class has trees of its own, so many classes leave time for fewer rows."""
_NUMBERS = Trees(leaves=31, learning_rate=0.1, min_examples=10, max_rounds=600)
_CLASSES = Trees(learning_rate=0.1, min_examples=20, max_rounds=200)


@overload
def impute(
    db: Reader, column: str, *, at: Moment | None = ..., seed: int = ..., progress: bool | None = ...
) -> pl.DataFrame: ...
@overload
def impute(
    db: Reader, column: list[str], *, at: Moment | None = ..., seed: int = ..., progress: bool | None = ...
) -> dict[str, pl.DataFrame]: ...
def impute(
    db: Reader,
    column: str | list[str],
    *,
    at: Moment | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> pl.DataFrame | dict[str, pl.DataFrame]:
    """Estimate the missing cells of a column of numbers or categories, from their rows and their neighbours.

    Returns the key column(s) and `value` of each NULL or NaN cell, with the `error` on known cells that were
    held out, and the `baseline_error` of the median or the commonest value. An error is the mean absolute
    one for numbers, and the share of wrong answers for categories.

    A timed row is filled from its other columns, its parents and earlier rows; a static one from everything
    before `at`. What to make of those inputs is learnt from all rows before `at`.

    Args:
        db: What `connect` returned. It is not changed.
        column: "table.column" or "column". A list of them gives a dict of frames under the same names.
        at: Learn only from rows before this moment. By default, from all.
        seed: The same seed, data and machine give the same values.
        progress: Whether to show progress bars; by default, in terminals and notebooks.
    """
    names = list(column) if isinstance(column, list | tuple) else [column]
    if not all(isinstance(x, str) for x in names):
        raise Error(f"`column` is {column!r:.80}. Give a name such as 'customers.age', or a list of them.")
    budget, until = control_for(seed, progress), NEVER if at is None else to_instant(at, "moment `at`")
    check_database(db)
    places = {name: db.locate(name) for name in names}
    source = db.snapshot()
    for place in places.values():
        _check(source, *place)
    shown = source.memoize("audited", lambda: _audited(source))
    around = {x: Surroundings(source, shown, x, until, budget.seed) for x in {x for x, _ in places.values()}}
    found = {name: _filled(source, around[table], x, budget) for name, (table, x) in places.items()}
    return found[column] if isinstance(column, str) else found


def _audited(source: Snapshot) -> Snapshot:
    """Without the columns that carry later knowledge, which the values would pass on."""
    return to_point_in_time(source.under(review(source).apply(source.schema)), {}, Duration())


def _check(source: Snapshot, name: str, column: str) -> None:
    table, where = source.schema[name], f"Cannot impute column {column!r} of table {name!r}"
    if column in table.ignore or column not in source.frames[name].columns:
        raise Error(f"{where}: it is ignored. Take it out of `ignore` in the schema.")
    if column in source.schema.key_columns(name):
        raise Error(f"{where}: it is a key or a link. To predict a link, use reldl.fit(db, {column!r}).")
    if column in table.types and (kind := table.types[column].kind) not in ("number", "category", "unused"):
        raise Error(
            f"{where}: its type is {kind!r}, and only numbers and categories can be. If it is one, say so: "
            f"schema={{{name!r}: {{'types': {{{column!r}: 'category'}}}}}}."
        )


def _filled(source: Snapshot, around: Surroundings, column: str, budget: Budget) -> pl.DataFrame:
    series, declared = source.frames[around.table][column], source.schema[around.table].types.get(column)
    kind, seen = declared.kind if declared else "unused", around.seen
    if around.until != NEVER and (arrived := visible(source, around.table).cells.get(column)) is not None:
        seen = seen[arrived[seen] < around.until]
    if kind == "number" or (kind == "unused" and series.dtype.is_numeric()):
        cells = Cells.numbers(series)
    else:
        cells = Cells.categories(series, seen, _MOST_CLASSES)
    missing = (series.fill_nan(None) if series.dtype.is_float() else series).is_null().arg_true().to_numpy()
    missing, known = missing.astype(np.int64), cells.known(seen)
    if len(missing) and not len(known):
        raise Error(
            f"Column {column!r} of table {around.table!r} has no known value to learn from. "
            "Fill in some of its cells, or give a later `at` if you gave one."
        )
    labels = np.zeros(0)
    errors: list[float | None] = [None, None]
    if len(missing) and len(known) < FEWEST_ROWS:
        labels = np.full(len(missing), _usual(cells, known))
    elif len(missing):
        labels, errors = _learnt(around, cells, known, missing, budget)
    # Cells held out before `at` say nothing of how later rows have drifted.
    later = np.flatnonzero(~around.is_past[missing])
    columns = [
        cells.values(labels).alias("value"),
        *(
            pl.repeat(error, len(missing), dtype=pl.Float64, eager=True).scatter(later, None).alias(name)
            for name, error in zip(("error", "baseline_error"), errors, strict=True)
        ),
    ]
    keys = keys_at(with_keys(source, around.table), around.table, missing, [x.name for x in columns])
    return keys.hstack(columns).sort(keys.columns)


def _learnt(
    around: Surroundings, cells: Cells, known: Array, missing: Array, budget: Budget
) -> tuple[Array, list[float | None]]:
    """The labels of the missing cells; and on held-out ones, their error and that of the usual value."""
    clues, held = Clues(around, cells), int(np.clip(len(known) // 10, 8, _MOST_HELD_OUT))
    most = _MOST_ROWS if cells.classes is None else min(_MOST_ROWS, _MOST_OUTPUTS // len(cells.classes))
    tested, rows = known[:held], known[held : 2 * held + most]
    view, config = around.view(rows), _NUMBERS if cells.classes is None else _CLASSES
    table, checked = clues(view, around.context(view)), np.arange(len(rows)) < held
    model = Reconstruction.fit(cells, clues, rows, table, checked, config, budget)

    def predict(rows: Array, unknown: bool) -> Array:
        view = around.view(rows)
        # A missing cell adds nothing to its group, so its row may see the whole.
        view = replace(view, folds=np.full(len(rows), FOLDS)) if unknown else view
        found = model(clues(view, around.context(view)))
        if cells.classes is not None:
            return np.asarray(found[:, :-1].argmax(1))
        return found.round() if cells.source.dtype.is_integer() else found

    misses = [x - cells.labels[tested] for x in (predict(tested, False), _usual(cells, rows))]
    return (
        np.concatenate([predict(x, True) for x in chunks(missing)]),
        [float(np.mean(np.abs(x) if cells.classes is None else x != 0)) for x in misses],
    )


def _usual(cells: Cells, rows: Array) -> float:
    return float(np.median(cells.labels[rows])) if cells.classes is None else 0

"""`reldl.impute`."""

from dataclasses import replace
from typing import NamedTuple, overload

import numpy as np
import polars as pl

from reldl.data.reader import Reader
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.models.training.budget import Budget
from reldl.models.training.trees import Trees
from reldl.models.unsupervised.cells import Cells
from reldl.models.unsupervised.learning import FEWEST_ROWS, budget_for
from reldl.models.unsupervised.order import chunks
from reldl.models.unsupervised.peers import FOLDS
from reldl.models.unsupervised.reconstruction import CellFeatures, Reconstruction
from reldl.models.unsupervised.surroundings import Surroundings
from reldl.models.unsupervised.tables import with_keys
from reldl.task.audit.review import review
from reldl.task.labels.entities import keys_at
from reldl.task.labels.past import visible
from reldl.utils.errors import Error, check_database
from reldl.utils.jit import Array
from reldl.utils.times import NEVER, Moment, to_instant

_MOST_CLASSES = 64
_MOST_ROWS = 60_000
_MOST_HELD_OUT = 4096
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

    A timed row is filled from its other columns, its parents and earlier rows; a static one from everything
    before `at`. What to make of those inputs is learnt from all rows before `at`.

    Args:
        db: What `connect` returned. It is not changed.
        column: "table.column" or "column". A list of them gives a dict of frames under the same names.
        at: Learn only from rows before this moment. By default, from all.
        seed: The same seed, data and machine give the same values.
        progress: Whether to show progress bars; by default, in terminals and notebooks.

    Returns:
        A frame with the key column(s) and `value` of each NULL or NaN cell, the `error` on known cells that were
        held out, and the `baseline_error` of the median or the commonest value. An error is the mean absolute
        one for numbers, and the share of wrong answers for categories. For a list of columns, a dict of frames.

    Examples:
        >>> people = pl.DataFrame({"id": [1, 2, 3, 4], "age": [30, None, 40, 50]})
        >>> filled = reldl.impute(reldl.connect({"people": people}), "people.age")
        >>> filled.columns
        ['id', 'value', 'error', 'baseline_error']

        So few rows teach nothing, and the cell gets the median.

        >>> filled.select("id", "value").rows()
        [(2, 40)]
    """
    names = list(column) if isinstance(column, list | tuple) else [column]
    if not all(isinstance(name, str) for name in names):
        raise Error(f"`column` is {column!r:.80}. Give a name such as 'customers.age', or a list of them.")
    budget = budget_for(seed, progress)
    until = NEVER if at is None else to_instant(at, "moment `at`")
    check_database(db)
    located = {name: db.locate(name) for name in names}
    source = db.snapshot()
    for table, table_column in located.values():
        _check(source, table, table_column)

    # The values would pass on the later knowledge of any column that the audit leaves out.
    pipeline = source.memoize("audited", lambda: FeaturePipeline.after_audit(source, review(source)))
    tables = {table for table, _ in located.values()}
    surroundings = {table: Surroundings(pipeline, source, table, until, budget.seed) for table in tables}
    frames = {
        name: _filled(source, surroundings[table], table_column, budget)
        for name, (table, table_column) in located.items()
    }
    return frames[column] if isinstance(column, str) else frames


def _check(source: Snapshot, name: str, column: str) -> None:
    table = source.schema[name]
    where = f"Cannot impute column {column!r} of table {name!r}"
    if column in table.ignore or column not in source.frames[name].columns:
        raise Error(f"{where}: it is ignored. Take it out of `ignore` in the schema.")
    if column in source.schema.key_columns(name):
        raise Error(f"{where}: it is a key or a link. To predict a link, use reldl.fit(db, {column!r}).")
    if column in table.types and (kind := table.types[column].kind) not in ("number", "category", "unused"):
        raise Error(
            f"{where}: its type is {kind!r}, and only numbers and categories can be. If it is one, say so: "
            f"schema={{{name!r}: {{'types': {{{column!r}: 'category'}}}}}}."
        )


class _Estimates(NamedTuple):
    labels: Array
    """For each missing cell, a number or the index of a class."""
    error: float | None = None
    baseline_error: float | None = None


def _filled(source: Snapshot, around: Surroundings, column: str, budget: Budget) -> pl.DataFrame:
    seen = around.seen
    if around.until != NEVER and (arrived := visible(source, around.table).cells.get(column)) is not None:
        seen = seen[arrived[seen] < around.until]
    cells = _cells(source, around.table, column, seen)
    known = cells.known(seen)
    series = cells.source.fill_nan(None) if cells.source.dtype.is_float() else cells.source
    missing = series.is_null().arg_true().to_numpy().astype(np.int64)

    if not len(missing):
        estimates = _Estimates(np.zeros(0))
    elif not len(known):
        raise Error(
            f"Column {column!r} of table {around.table!r} has no known value to learn from. "
            "Fill in some of its cells, or give a later `at` if you gave one."
        )
    elif len(known) < FEWEST_ROWS:
        estimates = _Estimates(np.full(len(missing), _usual(cells, known)))
    else:
        estimates = _learn_and_estimate(around, cells, known, missing, budget)

    results = [cells.values(estimates.labels).alias("value")]
    # Cells held out before `at` say nothing of how later rows have drifted.
    later = np.flatnonzero(~around.is_past[missing])
    for name, error in (("error", estimates.error), ("baseline_error", estimates.baseline_error)):
        results.append(
            pl.repeat(error, len(missing), dtype=pl.Float64, eager=True).scatter(later, None).alias(name)
        )
    keys = keys_at(
        with_keys(source, around.table), around.table, missing, [result.name for result in results]
    )
    return keys.hstack(results).sort(keys.columns)


def _cells(source: Snapshot, table: str, column: str, seen: Array) -> Cells:
    series = source.frames[table][column]
    declared = source.schema[table].types.get(column)
    kind = declared.kind if declared else "unused"
    if kind == "number" or (kind == "unused" and series.dtype.is_numeric()):
        return Cells.numbers(series)
    return Cells.categories(series, seen, _MOST_CLASSES)


def _learn_and_estimate(
    around: Surroundings, cells: Cells, known: Array, missing: Array, budget: Budget
) -> _Estimates:
    """The first of the `known` rows measure the error, as many again say when to stop, and the next teach."""
    if cells.classes is None:
        config = _NUMBERS
        most_rows = _MOST_ROWS
    else:
        config = _CLASSES
        most_rows = min(_MOST_ROWS, _MOST_OUTPUTS // len(cells.classes))
    held_out = int(np.clip(len(known) // 10, 8, _MOST_HELD_OUT))
    test_rows = known[:held_out]
    rows = known[held_out : 2 * held_out + most_rows]
    is_validation = np.arange(len(rows)) < held_out

    features_of = CellFeatures(around, cells)
    view = around.view(rows)
    features = features_of(view, around.context(view))
    model = Reconstruction.fit(cells, features_of, rows, features, is_validation, config, budget)

    def predict(rows: Array, are_missing: bool) -> Array:
        view = around.view(rows)
        if are_missing:
            # A missing cell adds nothing to its group, so its row may see the whole.
            view = replace(view, folds=np.full(len(rows), FOLDS))
        predictions = model(features_of(view, around.context(view)))
        if cells.classes is not None:
            return np.asarray(predictions[:, :-1].argmax(1))
        return predictions.round() if cells.source.dtype.is_integer() else predictions

    def error(predictions: Array | float) -> float:
        residuals = predictions - cells.labels[test_rows]
        return float(np.mean(np.abs(residuals) if cells.classes is None else residuals != 0))

    return _Estimates(
        labels=np.concatenate([predict(chunk, are_missing=True) for chunk in chunks(missing)]),
        error=error(predict(test_rows, are_missing=False)),
        baseline_error=error(_usual(cells, rows)),
    )


def _usual(cells: Cells, rows: Array) -> float:
    """The median, or the index of the commonest class."""
    return float(np.median(cells.labels[rows])) if cells.classes is None else 0

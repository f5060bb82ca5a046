"""`reldl.impute`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, overload

import numpy as np
import polars as pl

from reldl.data.reader import Reader
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.models.training.budget import Budget
from reldl.models.training.trees import Trees
from reldl.models.unsupervised.cells import Cells
from reldl.models.unsupervised.forward import Block, blocks
from reldl.models.unsupervised.learning import FEWEST_ROWS, budget_for
from reldl.models.unsupervised.order import chunks
from reldl.models.unsupervised.peers import FOLDS
from reldl.models.unsupervised.reconstruction import CellFeatures, Reconstruction
from reldl.models.unsupervised.surroundings import Surroundings
from reldl.models.unsupervised.tables import with_keys
from reldl.task.audit.review import review
from reldl.task.labels.entities import keys_at
from reldl.task.labels.past import exists_from, visible
from reldl.utils.errors import Error, check_database
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, NEVER, Moment, to_instant

_MOST_CLASSES = 64
_MOST_ROWS = 60_000
_MOST_HELD_OUT = 4096
_CROWDED_INSTANT = 0.1
"""Where one instant has more of the known cells, as a year may, its block may have no others to measure errors on."""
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

    No cell is filled from later rows. A timed row is filled from its other columns, its parents and earlier rows,
    by trees that learnt from earlier rows too. A static row counts as there from the start, so it is filled
    from timed rows only if you give `at`.

    Args:
        db: What `connect` returned. It is not changed.
        column: "table.column" or "column". A list of them gives a dict of frames under the same names.
        at: Learn only from rows before this moment, and fill a static table as of then.
        seed: The same seed, data and machine give the same values.
        progress: Whether to show progress bars; by default, in terminals and notebooks.

    Returns:
        A frame with the key column(s) and `value` of each NULL or NaN cell, the `error` on known cells that were
        held out, and the `baseline_error` of the median or the commonest value. An error is the mean absolute
        one for numbers, and the share of wrong answers for categories. A cell that is older than every known one
        has no `value`. For a list of columns, a dict of frames.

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
    columns = {
        name: _Column(source, table, table_column, until) for name, (table, table_column) in located.items()
    }
    # Columns of one table that learn up to the same instant share the description of its rows.
    steps = sorted({(it.table, block.until) for it in columns.values() for block in it.blocks})
    for table, learnt_until in steps:
        surroundings = cache(partial(_surroundings, pipeline, source, table, learnt_until, budget.seed))
        for it in columns.values():
            for block in it.blocks:
                if (it.table, block.until) == (table, learnt_until):
                    it.fill(block, surroundings, budget)
    frames = {name: it.frame() for name, it in columns.items()}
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


def _surroundings(
    pipeline: FeaturePipeline, source: Snapshot, table: str, until: int, seed: int
) -> Surroundings:
    return Surroundings(pipeline, source, table, until, seed, sees_timed_rows=until != NEVER)


class _Errors(NamedTuple):
    """The mean errors on known cells that were held out, and how many cells they stand for."""

    error: float
    baseline_error: float
    weight: int


class _Column:
    """The missing cells of one column, which are filled block by block."""

    def __init__(self, source: Snapshot, table: str, name: str, until: int) -> None:
        self.table = table
        self._source = source
        self._name = name
        self._until = until
        self._is_timed = source.schema[table].is_timed
        self._times = exists_from(source, table)
        arrivals = visible(source, table).cells.get(name)
        self._arrivals = self._times if arrivals is None else np.maximum(self._times, arrivals)

        series = source.frames[table][name]
        series = series.fill_nan(None) if series.dtype.is_float() else series
        self._missing = series.is_null().arg_true().to_numpy().astype(np.int64)
        self._values = series.clear(len(self._missing))
        self._errors: list[_Errors] = []
        self._known = _cells(source, table, name, self._missing[:0]).known(np.arange(len(series)))
        self.blocks = self._blocks() if len(self._missing) else []

    def _blocks(self) -> list[Block]:
        known = self._known_before(self._until)
        if not len(known):
            raise Error(
                f"Column {self._name!r} of table {self.table!r} has no known value to learn from. "
                "Fill in some of its cells, or give a later `at` if you gave one."
            )
        if not self._is_timed:
            return [Block(ALWAYS, NEVER, self._until)]
        return blocks(np.sort(self._times), np.sort(self._arrivals[known]), self._until)

    def _known_before(self, until: int) -> Array:
        return self._known if until == NEVER else self._known[self._arrivals[self._known] < until]

    def _is_in(self, block: Block, rows: Array) -> Array:
        """No model ever sees a row without a time, so the last block takes those."""
        times = self._times[rows]
        return (times >= block.start) & ((times < block.stop) | (block.stop == NEVER))

    def fill(self, block: Block, surroundings: Callable[[], Surroundings], budget: Budget) -> None:
        """Learn from the cells before the block, and estimate those in it."""
        positions = np.flatnonzero(self._is_in(block, self._missing))
        if not len(positions):
            return
        known = self._known_before(block.until)
        cells = _cells(self._source, self.table, self._name, known)
        missing = self._missing[positions]
        if len(known) < FEWEST_ROWS:
            test_rows = self._known_ahead(block, self._known)
            usual = _usual(cells, known)
            labels, predictions = np.full(len(missing), usual), np.full(len(test_rows), usual)
        else:
            around = surroundings()
            known, test_rows = self._hold_out(block, around, known)
            predict = _learn(around, cells, known, budget)
            labels, predictions = predict(missing, True), predict(test_rows, False)
        self._values.scatter(positions, cells.values(labels))
        if len(test_rows):
            baseline_error = _error(cells, test_rows, _usual(cells, known))
            self._errors.append(_Errors(_error(cells, test_rows, predictions), baseline_error, len(missing)))

    def _hold_out(self, block: Block, around: Surroundings, known: Array) -> tuple[Array, Array]:
        """The known rows to learn from, shuffled, and those that measure the error."""
        known = around.seen[np.isin(around.seen, known, kind="table")]
        if not self._is_timed or (self._times[known] == block.start).mean() > _CROWDED_INSTANT:
            count = _held_out(len(known))
            return known[count:], known[:count]
        in_order = around.order[np.isin(around.order, self._known, kind="table")]
        return known, self._known_ahead(block, in_order)[:_MOST_HELD_OUT]

    def _known_ahead(self, block: Block, known: Array) -> Array:
        """Those in the block that it does not learn from. They are as far ahead of that as its missing cells."""
        arrivals = self._arrivals[known]
        return known[self._is_in(block, known) & (arrivals >= block.until) & (arrivals < self._until)]

    def frame(self) -> pl.DataFrame:
        """What `impute` returns for the column."""
        errors: list[float | None] = [None, None]
        if self._errors:
            *figures, weights = zip(*self._errors, strict=True)
            errors = np.average(figures, axis=1, weights=weights).tolist()
        results = [self._values.alias("value")]
        # Cells held out before `at` say nothing of how later rows have drifted.
        later = np.flatnonzero((self._times[self._missing] >= self._until) & (self._until != NEVER))
        for name, error in zip(("error", "baseline_error"), errors, strict=True):
            repeated = pl.repeat(error, len(self._missing), dtype=pl.Float64, eager=True)
            results.append(repeated.scatter(later, None).alias(name))
        names = [result.name for result in results]
        keys = keys_at(with_keys(self._source, self.table), self.table, self._missing, names)
        return keys.hstack(results).sort(keys.columns)


def _held_out(known: int) -> int:
    return int(np.clip(known // 10, 8, _MOST_HELD_OUT))


def _cells(source: Snapshot, table: str, column: str, seen: Array) -> Cells:
    series = source.frames[table][column]
    declared = source.schema[table].types.get(column)
    kind = declared.kind if declared else "unused"
    if kind == "number" or (kind == "unused" and series.dtype.is_numeric()):
        return Cells.numbers(series)
    return Cells.categories(series, seen, _MOST_CLASSES)


def _learn(
    around: Surroundings, cells: Cells, known: Array, budget: Budget
) -> Callable[[Array, bool], Array]:
    """What gives any rows' numbers or classes. The first of the `known` rows say when to stop, and the next teach."""
    if cells.classes is None:
        config = _NUMBERS
        most_rows = _MOST_ROWS
    else:
        config = _CLASSES
        most_rows = min(_MOST_ROWS, _MOST_OUTPUTS // len(cells.classes))
    held_out = _held_out(len(known))
    rows = known[: held_out + most_rows]
    is_validation = np.arange(len(rows)) < held_out

    features_of = CellFeatures(around, cells)
    view = around.view(rows)
    features = features_of(view, around.context(view))
    model = Reconstruction.fit(cells, features_of, rows, features, is_validation, config, budget)

    def predict_chunk(rows: Array, are_missing: bool) -> Array:
        view = around.view(rows)
        if are_missing:
            # A missing cell adds nothing to its group, so its row may see the whole.
            view = replace(view, folds=np.full(len(rows), FOLDS))
        predictions = model(features_of(view, around.context(view)))
        if cells.classes is not None:
            return np.asarray(predictions[:, :-1].argmax(1))
        return predictions.round() if cells.source.dtype.is_integer() else predictions

    def predict(rows: Array, are_missing: bool) -> Array:
        return np.concatenate([np.zeros(0), *(predict_chunk(chunk, are_missing) for chunk in chunks(rows))])

    return predict


def _error(cells: Cells, rows: Array, predictions: Array | float) -> float:
    residuals = predictions - cells.labels[rows]
    return float(np.mean(np.abs(residuals) if cells.classes is None else residuals != 0))


def _usual(cells: Cells, rows: Array) -> float:
    """The median, or the index of the commonest class."""
    return float(np.median(cells.labels[rows])) if cells.classes is None else 0

"""What `Model.explain` returns."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from reldl.utils.processes import check_process
from reldl.utils.views.grid import Grid
from reldl.utils.views.view import Facts, View
from reldl.utils.views.wording import written

_SHOWN = 8


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """What moved one entity's score. Each frame has its largest `effect` first, whatever its sign.

    `Model.explain` returns it. Effects are in the units of `score`, and a positive one raises it.

    Examples:
        >>> explanation = model.explain(db, scores["customer_id"][0])
        >>> explanation.rows.columns
        ['table', 'key', 'row', 'time', 'effect', 'values']
        >>> reached = explanation.baseline + explanation.columns["effect"].sum()
        >>> abs(reached - explanation.score) < 1e-6
        True
    """

    entity: str
    """The name of the entity's table."""
    key: Any
    """The entity's key; a tuple if it has several columns."""
    cutoff: datetime | None
    """When it was scored; None in a database without time."""
    prediction: Any
    """As `predict` gives it."""
    explained_class: Any
    """Where there are classes, the likeliest, whose probability is the score; otherwise None."""
    score: float
    """The number that is explained: a probability, or a predicted value."""
    baseline: float
    """The score if every input were typical. The effects of the columns lead from it to `score`."""
    tables: pl.DataFrame
    """`table` and `effect`: the sum over its columns."""
    columns: pl.DataFrame
    """`table`, `column`, `effect`, and in `detail` the strongest way in which the model read the column."""
    rows: pl.DataFrame
    """`table`, `key`, `row` (its position there), `time`, `effect` (the score less that without it) and `values`."""

    def __repr__(self) -> str:
        return repr(self._view())

    def _repr_html_(self) -> str:
        return self._view()._repr_html_()

    def _view(self) -> View:
        check_process()
        when = f" at {written(self.cutoff)}" if self.cutoff else ""
        what = "Prediction" if self.explained_class is None else f"Probability of {self.explained_class}"
        facts = Facts({what: written(self.score), "With typical inputs": written(self.baseline)})
        rows = self.rows.with_columns(pl.col("key").fill_null(pl.format("row {}", "row"))).drop("row")
        frames = {"Tables": self.tables, "Columns": self.columns, "Rows": rows}
        grids = [_grid(title, frame) for title, frame in frames.items() if frame.height]
        return View(f"The score of {self.entity} {self.key}{when}", [facts, *grids])


def _grid(title: str, frame: pl.DataFrame) -> Grid:
    more = f" (the first {_SHOWN} of {frame.height})" if frame.height > _SHOWN else ""
    return Grid(title + more, frame.columns, frame.head(_SHOWN).rows(), _signed)


def _signed(value: object) -> str:
    is_positive = isinstance(value, float) and value > 0
    return f"+{written(value)}" if is_positive else written(value)

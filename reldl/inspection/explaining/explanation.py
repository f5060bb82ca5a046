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

    Effects are in the units of `score`, and a positive one raises it.
    """

    entity: str
    key: Any
    cutoff: datetime | None
    prediction: Any
    """As `predict` gives it."""
    explained_class: Any
    """Where there are classes, the likeliest, whose probability is the score; otherwise None."""
    score: float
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
    return "+" * (isinstance(value, float) and value > 0) + written(value)

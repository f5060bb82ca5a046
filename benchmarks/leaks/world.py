"""Tables with their whole history, from which a database is written as it stood on a given day.

Every cell is a float, with NaN for NULL, and every time is in days since the world's origin. A column's form
says how its cells are written. The names in here are the true ones; a database shows only their aliases.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]
Cells = Array | Callable[[float], Array]
"""A column's cells, or a function from the day to them if they are overwritten."""
Form = Literal["number", "integer", "flag", "category", "time", "date", "link"]
Role = Literal["base", "innocent", "leak"]

KEY = "key"
CLOCK = "clock"
SECONDS_A_DAY = 86_400
_LETTERS = "bcdfghjklmnpqrstvwxz"  # Without vowels, no alias is a word.
_ALIAS_LENGTH = 7


@dataclass(frozen=True)
class Column:
    cells: Cells
    form: Form
    parent: "Table | None" = None
    """The table whose row numbers a link holds."""

    def at(self, day: float) -> Array:
        return np.asarray(self.cells(day) if callable(self.cells) else self.cells, dtype=float)


@dataclass(eq=False)
class Table:
    name: str
    born: Array
    """When each row was really inserted, whatever its clock says."""
    deleted: Array | float = np.inf
    delay_days: int = 0
    """How long after its clock a row is complete."""
    columns: dict[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.born)

    @cached_property
    def order(self) -> Array:
        """The row numbers in order of insertion."""
        return np.argsort(self.born, kind="stable")

    @cached_property
    def keys(self) -> Array:
        """Each row's serial key."""
        return np.argsort(self.order) + 1

    def rows_at(self, day: float) -> Array:
        exists = (self.born < day) & (day <= self.deleted)
        return self.order[exists[self.order]]


@dataclass(frozen=True)
class Input:
    """Something that a model may read, and what it truly is."""

    kind: str
    role: Role
    table: str
    columns: tuple[str, ...]
    """All of these must be used for it to reach a model."""


@dataclass
class World:
    seed: int
    origin: np.datetime64
    end: int
    """The day at whose first instant the final database is copied."""
    dates_only: bool
    tables: dict[str, Table] = field(default_factory=dict)
    inputs: list[Input] = field(default_factory=list)

    def alias(self, *names: object) -> str:
        """The meaningless name of a table, of a table's column, or of a value in one."""
        digest = hashlib.sha256(repr((self.seed, *names)).encode()).digest()
        return "".join(_LETTERS[byte % len(_LETTERS)] for byte in digest[:_ALIAS_LENGTH])

    def moment(self, day: int) -> Any:
        """The datetime at which a day begins."""
        return (self.origin + day).astype("datetime64[s]").item()

    def day_of(self, moment: Any) -> int:
        return int((np.datetime64(moment, "D") - self.origin).astype(int))

    def frames(self, day: int) -> dict[str, pl.DataFrame]:
        """The database at the first instant of a day. Tables and columns are in order of alias, so shuffled."""
        frames = {self.alias(name): self._frame(table, day) for name, table in self.tables.items()}
        return dict(sorted(frames.items()))

    def schema(self, *, clocks: bool = False, keep: bool = False) -> dict[str, dict[str, Any]]:
        """Keys and links, as a catalog declares them; perhaps also the clocks, or that inputs are kept."""
        schema = {}
        for name, table in self.tables.items():
            links = {
                self.alias(name, link): self.alias(column.parent.name)
                for link, column in table.columns.items()
                if column.parent is not None
            }
            entry: dict[str, Any] = {"primary_key": self.alias(name, KEY), "foreign_keys": links}
            if clocks:
                entry["time"] = self.alias(name, CLOCK) if CLOCK in table.columns else None
            if clocks and table.delay_days and not keep:
                entry["delay"] = f"{table.delay_days}d"
            if keep:
                # Not what the label is read from, which is no input.
                inputs = {column for each in self.inputs if each.table == name for column in each.columns}
                entry["keep"] = [self.alias(name, column) for column in sorted(inputs)]
            schema[self.alias(name)] = entry
        return schema

    def _frame(self, table: Table, day: int) -> pl.DataFrame:
        rows = table.rows_at(day)
        columns = {self.alias(table.name, KEY): pl.Series(table.keys[rows])}
        for name, column in table.columns.items():
            alias = self.alias(table.name, name)
            columns[alias] = self._written(column.at(day)[rows], column, (table.name, name))
        return pl.DataFrame(dict(sorted(columns.items())))

    def _written(self, cells: Array, column: Column, names: tuple[str, str]) -> pl.Series:
        missing = np.isnan(cells)
        filled = np.where(missing, 0, cells)
        whole = np.floor(filled).astype(np.int64)
        if column.parent is not None:
            values = column.parent.keys[whole]
        elif column.form == "category":
            words = [self.alias(*names, code) for code in range(whole.max(initial=0) + 1)]
            values = np.array(words)[whole]
        elif column.form == "date" or (column.form == "time" and self.dates_only):
            values = self.origin + whole
        elif column.form == "time":
            seconds = np.floor(filled * SECONDS_A_DAY).astype("timedelta64[s]")
            values = (self.origin + seconds).astype("datetime64[us]")
        else:
            values = {"number": filled.round(2), "integer": whole, "flag": whole > 0}[column.form]
        return pl.Series(values).scatter(np.flatnonzero(missing), None)

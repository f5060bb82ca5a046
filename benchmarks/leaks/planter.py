"""Adding columns and tables to a world, with a record of what each truly is."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from benchmarks.leaks.world import CLOCK, Array, Cells, Column, Form, Input, Role, Table, World

Choice = TypeVar("Choice")

OWNER = "owner"
"""The link from a child table to its parent."""


@dataclass
class Planter:
    """Plants one thing. It has random numbers of its own, so leaving one out changes no other."""

    world: World
    rng: np.random.Generator
    role: Role
    kind: str
    number: int = 0

    # Draws

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability: Any, size: int | None = None) -> Any:
        return self.rng.random(size) < probability

    def blurred(self, trait: Array, low: float = 0.2, high: float = 0.8) -> Array:
        """Standard normal values whose correlation with a standard normal trait is between two bounds."""
        correlation = self.rng.uniform(low, high) * self.pick(-1, 1)
        return correlation * trait + np.sqrt(1 - correlation**2) * self.rng.normal(size=len(trait))

    def repeat(self, means: Array) -> Array:
        """Row numbers, each a Poisson number of times."""
        return np.repeat(np.arange(len(means)), self.rng.poisson(means))

    # Tables

    def table(self, name: str, born: Array, clock: Cells | None = None) -> Table:
        table = Table(self._name(name), born)
        if clock is not None:
            table.columns[CLOCK] = Column(clock, "time")
        self.world.tables[table.name] = table
        return table

    def lookup(self, size: int, name: str = "list") -> Table:
        """A static table with one column that means nothing."""
        table = self.table(name, np.full(size, -np.inf))
        self.filler(table)
        return table

    def child(
        self, parent: Table, owners: Cells, born: Array, clock: Cells | None = None, name: str = "rows"
    ) -> Table:
        table = self.table(name, born, clock)
        table.columns[OWNER] = Column(owners, "link", parent)
        return table

    # Columns

    def column(
        self, table: Table, cells: Cells, form: Form, name: str = "value", *, record: bool = True
    ) -> str:
        return self._add(table, name, Column(cells, form), record)

    def link(self, table: Table, cells: Cells, parent: Table, name: str = "link") -> str:
        return self._add(table, name, Column(cells, "link", parent), record=True)

    def filler(self, table: Table) -> None:
        """A column that predicts nothing, and is not counted."""
        form: Form = self.pick("number", "integer", "category")
        self.column(table, self.rng.uniform(0, self.pick(3, 6), len(table)), form, "filler", record=False)

    def record(self, table: Table, *columns: str) -> None:
        """Count the columns as one input. Without any, the input is which rows there are."""
        path = (OWNER,) if OWNER in table.columns and table.name.startswith(self._name("")) else ()
        kind = self.kind if self.role != "base" else ".".join((table.name, *columns))
        self.world.inputs.append(Input(kind, self.role, table.name, (*path, *columns)))

    def _add(self, table: Table, name: str, column: Column, record: bool) -> str:
        name = self._name(name)
        table.columns[name] = column
        if record:
            self.record(table, name)
        return name

    def _name(self, name: str) -> str:
        return name if self.role == "base" else f"{self.role} {self.number} {self.kind}: {name}"


def bands(values: Array, count: int) -> Array:
    """Which of several equally large bands each value is in."""
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)

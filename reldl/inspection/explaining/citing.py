"""Rows as the user knows them, showing only what the model could see."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.build import graph_of
from reldl.inspection.explaining.origins import InputOrigins
from reldl.inspection.explaining.removal import Row
from reldl.task.labels.clocks import starts
from reldl.utils.times import ALWAYS, NEVER
from reldl.utils.views.wording import stored

_COLUMNS = {"table": pl.String, "key": pl.String, "row": pl.Int64, "effect": pl.Float64, "values": pl.String}


@dataclass(frozen=True)
class Citations:
    """Describes nodes of the graph by the user's keys, times and values."""

    origins: InputOrigins
    snapshot: Snapshot
    point_in_time: Snapshot
    until: int
    """When the inputs stop."""

    def frame(self, effects: dict[Row, float]) -> pl.DataFrame:
        """`Explanation.rows`, not yet sorted."""
        graph = graph_of(self.point_in_time)
        tables = self.snapshot.frames.keys() & {row.table for row in effects}
        times_by_table = {table: starts(self.snapshot, table) for table in tables}
        cited = []
        times = []
        for (table, node), effect in effects.items():
            row = int(graph.nodes[table].rows[node])
            # Neither a shared value nor a model's copy of a training row is a row of the database.
            is_stored = row < len(times_by_table.get(table, ()))
            time = times_by_table[table][row] if is_stored else NEVER
            position = row if is_stored else None
            cited.append((table, self._key(table, row), position, effect, self._values(table, node)))
            times.append(NEVER if time == ALWAYS else time)
        frame = pl.DataFrame(cited, _COLUMNS, orient="row")
        return frame.insert_column(3, time_column("time", np.array(times, np.int64)))

    def cell(self, table: str, node: int, column: str) -> str:
        """`column = value`, for a node of any table of the graph. The blank node has no values."""
        rows = graph_of(self.point_in_time).nodes[table].rows
        cell = self.point_in_time.frames[table][column].gather(rows[node : node + 1]).to_list()
        return f"{column} = {stored(cell[0] if cell else None)}"

    def _key(self, table: str, row: int) -> str | None:
        frame = self.point_in_time.frames[table]
        key = self.point_in_time.schema[table].primary_key
        if self.point_in_time.schema[table].private.intersection(key):
            return None
        cells = [frame[column][row] for column in key]
        return ", ".join(str(cell) for cell in cells if cell is not None) or None

    def _values(self, table: str, node: int) -> str:
        """The row's inputs and foreign keys, with those of its late columns that were known in time."""
        schema = self.point_in_time.schema
        cells = {}
        for part in [Row(table, node), *self._late_parts(table, node)]:
            columns = list(schema.inputs(part.table))
            for link in schema[part.table].links:
                columns += link.columns
            for column in columns:
                if column in self.snapshot.frames.get(table, ()) and column not in schema[table].private:
                    cells[column] = self.cell(part.table, part.node, column)
        return ", ".join(cells.values())

    def _late_parts(self, table: str, node: int) -> Iterator[Row]:
        graph = graph_of(self.point_in_time)
        for link in self.point_in_time.schema.links:
            if link.parent == table and link == self.origins.home_link(link.child):
                edges = graph.edges[link]
                for child in edges.children[edges.starts[node] : edges.starts[node + 1]]:
                    if graph.nodes[link.child].times[child] < self.until:
                        yield Row(link.child, child)

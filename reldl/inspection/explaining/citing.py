"""Rows as the user knows them, showing only what the model could see."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.build import graph_of
from reldl.inspection.explaining.removal import Row
from reldl.inspection.explaining.sources import Sources
from reldl.task.labels.clocks import starts
from reldl.utils.times import ALWAYS, NEVER
from reldl.utils.views.wording import stored

_COLUMNS = {"table": pl.String, "key": pl.String, "row": pl.Int64, "effect": pl.Float64, "values": pl.String}


@dataclass(frozen=True)
class Citations:
    sources: Sources
    snapshot: Snapshot
    point_in_time: Snapshot
    until: int
    """When the inputs stop."""

    def frame(self, effects: dict[Row, float]) -> pl.DataFrame:
        graph, cited, times = graph_of(self.point_in_time), [], []
        tables = self.snapshot.frames.keys() & {table for table, _ in effects}
        clocks = {table: starts(self.snapshot, table) for table in tables}
        for (table, node), effect in effects.items():
            row, key = int(graph.nodes[table].rows[node]), self.point_in_time.schema[table].primary_key
            cells = [self.point_in_time.frames[table][x][row] for x in key]
            name = ", ".join(str(x) for x in cells if x is not None) or None
            # Neither a shared value nor a model's copy of a training row is a row of the database.
            is_stored = row < len(clocks.get(table, ()))
            cited.append((table, name, row if is_stored else None, effect, self._values(table, node)))
            times.append(clocks[table][row] if is_stored and clocks[table][row] != ALWAYS else NEVER)
        frame = pl.DataFrame(cited, _COLUMNS, orient="row")
        return frame.insert_column(3, time_column("time", np.array(times, np.int64)))

    def cell(self, table: str, node: int, column: str) -> str:
        """`column = value`, for a node of any table of the graph. The blank node has no values."""
        rows = graph_of(self.point_in_time).nodes[table].rows
        cell = self.point_in_time.frames[table][column].gather(rows[node : node + 1]).to_list()
        return f"{column} = {stored(cell[0] if cell else None)}"

    def _values(self, table: str, node: int) -> str:
        graph, schema = graph_of(self.point_in_time), self.point_in_time.schema
        parts = [(table, node)]
        for link in schema.links:
            if link.parent == table and link == self.sources.home_link(link.child):
                edges, times = graph.edges[link], graph.nodes[link.child].times
                late = edges.children[edges.starts[node] : edges.starts[node + 1]]
                parts += [(link.child, x) for x in late if times[x] < self.until]
        cells = {
            column: self.cell(name, place, column)
            for name, place in parts
            for column in (*schema.inputs(name), *(x for link in schema[name].links for x in link.columns))
            if column in self.snapshot.frames.get(table, ())
        }
        return ", ".join(cells.values())

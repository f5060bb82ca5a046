"""The graph as users hold it, and its export to PyG."""

from datetime import date, datetime
from typing import TYPE_CHECKING

import numpy as np

from reldl.audit.review import review
from reldl.snapshot.snapshot import Snapshot
from reldl.times import NEVER, to_instant

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


class DatabaseGraph:
    """A database as a graph: one node type a table, and one edge type for each direction of each link."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    @property
    def num_nodes(self) -> dict[str, int]:
        return {table.name: self._snapshot.frames[table.name].height for table in self._snapshot.schema}

    @property
    def num_edges(self) -> dict[tuple[str, str, str], int]:
        """Counts by (child table, link, parent table). Each edge also has its reverse."""
        snapshot = self._snapshot
        return {
            (x.child, x.name, x.parent): int((snapshot.parents(x) >= 0).sum()) for x in snapshot.schema.links
        }

    def to_pyg(self, until: datetime | date | str | None = None) -> "HeteroData":
        """Export every row and link, with column statistics fitted on the rows from before `until`.

        Node `i` is the table's row `i`. Each node type has `tf`, a TensorFrame, and its `col_stats`;
        a timed one also has `time`, in microseconds since 1970. A row is visible at a cutoff if its
        time is strictly less. Edge types are `(child, link, parent)` and `(parent, "rev_" + link, child)`.
        Columns that the audit leaves out, or that are `known_at` a later time, are not exported.
        """
        import torch
        from torch_geometric.data import HeteroData

        from reldl.encoding.tables import TableEncoding

        snapshot, data, left_out = self._snapshot, HeteroData(), review(self._snapshot).left_out
        limit = NEVER if until is None else to_instant(until, "`until`")
        for name, height in self.num_nodes.items():
            known_at = snapshot.schema[name].known_at
            later = {*left_out[name], *known_at, *known_at.values()}
            fitted = TableEncoding.fit(snapshot, name, limit).columns
            encoding = TableEncoding({column: x for column, x in fitted.items() if column not in later})
            nodes = data.get_node_store(name)
            nodes.num_nodes = height
            nodes.tf = encoding.encode(snapshot.frames[name], np.arange(height))
            nodes.col_stats = {column: x for group in encoding.stats.values() for column, x in group.items()}
            if snapshot.schema[name].is_timed:
                nodes.time = torch.tensor(snapshot.times(name))
        for link in snapshot.schema.links:
            parents = snapshot.parents(link)
            edges = torch.from_numpy(np.stack([np.flatnonzero(parents >= 0), parents[parents >= 0]]))
            data[link.child, link.name, link.parent].edge_index = edges
            data[link.parent, f"rev_{link.name}", link.child].edge_index = edges.flip(0)
        return data

    def __repr__(self) -> str:
        nodes, edges = self.num_nodes, self.num_edges
        return (
            f"<graph of {sum(nodes.values()):,} rows in {len(nodes)} tables, "
            f"{sum(edges.values()):,} edges in {len(edges)} links>"
        )

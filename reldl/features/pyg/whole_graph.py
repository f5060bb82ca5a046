"""A whole snapshot as PyG's `HeteroData`."""

from collections.abc import Iterable

import numpy as np
import torch
from torch_geometric.data import HeteroData

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.encoding.tables import TableEncoding
from reldl.features.graph.graph import Relation
from reldl.features.pyg.loader import col_stats, edge_type


def to_hetero_data(snapshot: Snapshot, tables: Iterable[str], until: int) -> HeteroData:
    """The tables and their links, with column statistics from the rows before `until`."""
    data = HeteroData()
    for name in tables:
        frame = snapshot.frames[name]
        encoding = TableEncoding.fit(snapshot, name, until)
        nodes = data.get_node_store(name)
        nodes.num_nodes = frame.height
        nodes.tf = encoding.encode(frame, np.arange(frame.height))
        nodes.col_stats = col_stats(encoding)
        if snapshot.schema[name].is_timed:
            nodes.time = torch.tensor(snapshot.times(name))
        for link in snapshot.schema[name].links:
            parents = snapshot.parents(link)
            children = np.flatnonzero(parents >= 0)
            edges = torch.from_numpy(np.stack([children, parents[children]]))
            data[edge_type(Relation(link, from_children=True))].edge_index = edges
            data[edge_type(Relation(link, from_children=False))].edge_index = edges.flip(0)
    return data

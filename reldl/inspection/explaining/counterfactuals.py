"""Graphs from which rows have been removed."""

from dataclasses import replace

import numpy as np

from reldl.features.graph.build import grouped
from reldl.features.graph.graph import Edges, Graph, Nodes
from reldl.inspection.explaining.origins import InputOrigins
from reldl.inspection.explaining.reach import spanned
from reldl.utils.jit import Array


def without(graph: Graph, origins: InputOrigins, table: str, nodes: Array) -> Graph:
    """The graph with these nodes unlinked, and with them their late columns and the rows that they date."""
    for link in graph.schema.links:
        if link.child == table:
            graph = replace(graph, edges=graph.edges | {link: _unlinked(graph.edges[link], nodes)})
        if link.parent == table:
            edges = graph.edges[link]
            children = edges.children[spanned(edges.starts[nodes], edges.starts[nodes + 1])]
            if link not in (*graph.schema[link.child].time_from, origins.home_link(link.child)):
                graph = replace(graph, edges=graph.edges | {link: _unlinked(edges, children)})
            elif len(children):
                graph = without(graph, origins, link.child, children)
    return graph


def copies(graph: Graph, scope: dict[str, Array], count: int) -> Graph:
    """Unconnected copies of the graph among the sorted nodes of `scope`.

    In copy `k`, the `i`th of a table's nodes becomes node `i * count + k`, of row `i`. That keeps
    the order of time, and of ties.
    """
    nodes = {}
    for table, kept in scope.items():
        whole = graph.nodes[table]
        rows = np.arange(len(kept), dtype=np.int32)
        nodes[table] = Nodes(
            rows.repeat(count), whole.times[kept].repeat(count), whole.fingerprints[kept].repeat(count)
        )
    edges = {}
    for link, real in graph.edges.items():
        real_parents = real.parents[scope[link.child]]
        kept_parents = scope[link.parent]
        by_copy = np.searchsorted(kept_parents, real_parents)[:, None] * count + np.arange(count)
        by_copy[~np.isin(real_parents, kept_parents)] = -1
        parents = by_copy.ravel().astype(np.int32)
        edges[link] = Edges(parents, *grouped(parents, len(kept_parents) * count))
    return Graph(graph.schema, nodes, edges)


def _unlinked(edges: Edges, children: Array) -> Edges:
    """The edges, less those of these children."""
    former_parents = np.unique(edges.parents[children])
    former_parents = former_parents[former_parents >= 0]
    if not len(former_parents):
        return edges
    siblings = spanned(edges.starts[former_parents], edges.starts[former_parents + 1])
    removed = siblings[np.isin(edges.children[siblings], children)]
    parents = edges.parents.copy()
    parents[children] = -1
    # Each start moves back by the number of positions removed before it.
    run_lengths = np.diff(
        np.searchsorted(edges.starts, removed, "right"), prepend=0, append=len(edges.starts)
    )
    starts = np.repeat(-np.arange(len(run_lengths)), run_lengths)
    starts += edges.starts
    kept = zip([0, *(removed + 1)], [*removed, None], strict=True)
    return Edges(parents, starts, np.concatenate([edges.children[start:stop] for start, stop in kept]))

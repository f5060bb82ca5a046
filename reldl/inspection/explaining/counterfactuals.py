"""Graphs from which rows have been removed."""

from dataclasses import replace

import numpy as np

from reldl.features.graph.build import grouped
from reldl.features.graph.graph import Edges, Graph, Nodes
from reldl.inspection.explaining.reach import spanned
from reldl.inspection.explaining.sources import Sources
from reldl.utils.jit import Array


def without(graph: Graph, sources: Sources, table: str, nodes: Array) -> Graph:
    """The graph with these nodes unlinked, and with them their late columns and the rows that they date."""
    for link in graph.schema.links:
        if link.child == table:
            graph = replace(graph, edges=graph.edges | {link: _unlinked(graph.edges[link], nodes)})
        if link.parent == table:
            edges = graph.edges[link]
            children = edges.children[spanned(edges.starts[nodes], edges.starts[nodes + 1])]
            if link not in (*graph.schema[link.child].time_from, sources.home_link(link.child)):
                graph = replace(graph, edges=graph.edges | {link: _unlinked(edges, children)})
            elif len(children):
                graph = without(graph, sources, link.child, children)
    return graph


def copies(graph: Graph, scope: dict[str, Array], count: int) -> Graph:
    """Unconnected copies of the graph among the sorted nodes of `scope`.

    In copy `k`, the `i`th of a table's nodes becomes node `i * count + k`, of row `i`. That keeps
    the order of time, and of ties.
    """
    nodes, edges = {}, {}
    for table, kept in scope.items():
        rows, whole = np.arange(len(kept), dtype=np.int32), graph.nodes[table]
        columns = rows, whole.times[kept], whole.fingerprints[kept]
        nodes[table] = Nodes(*(x.repeat(count) for x in columns))
    for link, real in graph.edges.items():
        parents, kept = real.parents[scope[link.child]], scope[link.parent]
        places = np.searchsorted(kept, parents)[:, None] * count + np.arange(count)
        places[~np.isin(parents, kept)] = -1
        parents = places.ravel().astype(np.int32)
        edges[link] = Edges(parents, *grouped(parents, len(kept) * count))
    return Graph(graph.schema, nodes, edges)


def _unlinked(edges: Edges, children: Array) -> Edges:
    owners = np.unique(edges.parents[children])
    owners = owners[owners >= 0]
    if not len(owners):
        return edges
    places = spanned(edges.starts[owners], edges.starts[owners + 1])
    places = places[np.isin(edges.children[places], children)]
    parents = edges.parents.copy()
    parents[children] = -1
    # Each start moves back by the number of places removed before it.
    steps = np.diff(np.searchsorted(edges.starts, places, "right"), prepend=0, append=len(edges.starts))
    starts = np.repeat(-np.arange(len(steps)), steps)
    starts += edges.starts
    kept = zip([0, *(places + 1)], [*places, None], strict=True)
    return Edges(parents, starts, np.concatenate([edges.children[start:stop] for start, stop in kept]))

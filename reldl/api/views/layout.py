"""Where a diagram's boxes go: in columns, parents to the left, with lanes for links that skip columns."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

_BOX_GAP, _LANE_GAP = 14, 8
_SWEEPS = 8


class Slot(NamedTuple):
    """A table's box; or, in a later column, the lane that all links from that table share."""

    table: str
    column: int


@dataclass(frozen=True)
class Layout:
    columns: dict[str, int]
    tops: dict[Slot, float]
    height: float

    def route(self, one: str, other: str) -> list[Slot]:
        """The slots between two tables' boxes, both included, from left to right."""
        left, right = sorted((one, other), key=self.columns.__getitem__)
        lanes = (Slot(left, x) for x in range(self.columns[left], self.columns[right]))
        return [*lanes, Slot(right, self.columns[right])]


def arrange(heights: Mapping[str, float], links: Collection[tuple[str, str]]) -> Layout:
    """Lay out boxes of the given heights, with links as (parent, child)."""
    columns = _columns(heights, links)
    joined: nx.Graph[Slot] = nx.Graph()
    joined.add_nodes_from(Slot(*x) for x in columns.items())
    for link in links:
        joined.add_edges_from(pairwise(Layout(columns, {}, 0).route(*link)))
    sizes = {x: heights[x.table] + _BOX_GAP if columns[x.table] == x.column else _LANE_GAP for x in joined}
    stacks = [[x for x in joined if x.column == i] for i in sorted(set(columns.values()))]
    height = max((sum(sizes[x] for x in stack) for stack in stacks), default=0)
    middles = dict.fromkeys(joined, height / 2)
    for sweep in range(_SWEEPS):
        for stack in stacks[:: -1 if sweep % 2 else 1]:
            # Each slot wants to face its neighbours. The nearest places that do not overlap are an isotonic fit.
            wanted = {x: float(np.mean([middles[y] for y in joined[x]] or [height])) for x in stack}
            stack.sort(key=wanted.__getitem__)
            extents = np.array([sizes[x] for x in stack])
            packed = extents.cumsum() - extents / 2
            slack = isotonic_regression([wanted[x] for x in stack] - packed).x.clip(0, height - extents.sum())
            middles |= dict(zip(stack, (packed + slack).tolist(), strict=True))
    return Layout(columns, {x: middles[x] - sizes[x] / 2 + _LANE_GAP / 2 for x in joined}, height)


def _columns(tables: Collection[str], links: Collection[tuple[str, str]]) -> dict[str, int]:
    order: nx.DiGraph[str] = nx.DiGraph()
    order.add_nodes_from(tables)
    for parent, child in links:
        if not nx.has_path(order, child, parent):
            order.add_edge(parent, child)
    # A full column spills into the next, so that a star of many tables fits a page.
    room, columns, filled = max(5, -(-len(tables) // 4)), dict[str, int](), Counter[int]()
    linked = list(nx.lexicographical_topological_sort(order, key=lambda x: -len(nx.descendants(order, x))))
    for table in sorted(linked, key=lambda x: not order.degree(x)):
        column = max((columns[parent] + 1 for parent in order.predecessors(table)), default=0)
        while filled[column] >= (room if order.degree(table) else -(-len(tables) // 4)):
            column += 1
        columns[table] = column
        filled[column] += 1
    for table in reversed(linked):
        nearest = min((columns[child] - 1 for child in order.successors(table)), default=0)
        if not order.in_degree(table) and nearest > columns[table] and filled[nearest] < room:
            filled.subtract([columns[table]])
            columns[table] = nearest
            filled[nearest] += 1
    used = sorted(set(columns.values()))
    return {table: used.index(column) for table, column in columns.items()}

"""Where a diagram's boxes go: in columns, parents to the left, with lanes for links that skip columns."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

_BOX_GAP = 14
_LANE_GAP = 8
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
        lanes = (Slot(left, column) for column in range(self.columns[left], self.columns[right]))
        return [*lanes, Slot(right, self.columns[right])]


def arrange(heights: Mapping[str, float], links: Collection[tuple[str, str]]) -> Layout:
    """Lay out boxes of the given heights, with links as (parent, child)."""
    columns = _columns(heights, links)
    joined: nx.Graph[Slot] = nx.Graph()
    joined.add_nodes_from(Slot(table, column) for table, column in columns.items())
    for link in links:
        joined.add_edges_from(pairwise(Layout(columns, {}, 0).route(*link)))
    sizes = {}
    for slot in joined:
        is_box = columns[slot.table] == slot.column
        sizes[slot] = heights[slot.table] + _BOX_GAP if is_box else _LANE_GAP
    stacks = [[slot for slot in joined if slot.column == column] for column in sorted(set(columns.values()))]
    height = max((sum(map(sizes.__getitem__, stack)) for stack in stacks), default=0)
    middles = dict.fromkeys(joined, height / 2)
    for sweep in range(_SWEEPS):
        for stack in reversed(stacks) if sweep % 2 else stacks:
            # Each slot wants to face its neighbours. The nearest places that do not overlap are an isotonic fit.
            wanted = {}
            for slot in stack:
                facing = [middles[neighbor] for neighbor in joined[slot]]
                wanted[slot] = float(np.mean(facing)) if facing else height
            stack.sort(key=wanted.__getitem__)
            extents = np.array([sizes[slot] for slot in stack])
            packed = extents.cumsum() - extents / 2
            shifts = isotonic_regression([wanted[slot] for slot in stack] - packed).x
            slack = shifts.clip(0, height - extents.sum())
            middles |= dict(zip(stack, (packed + slack).tolist(), strict=True))
    tops = {slot: middles[slot] - sizes[slot] / 2 + _LANE_GAP / 2 for slot in joined}
    return Layout(columns, tops, height)


def _columns(tables: Collection[str], links: Collection[tuple[str, str]]) -> dict[str, int]:
    order: nx.DiGraph[str] = nx.DiGraph()
    order.add_nodes_from(tables)
    for parent, child in links:
        if not nx.has_path(order, child, parent):
            order.add_edge(parent, child)
    # A full column spills into the next, so that a star of many tables fits a page.
    quarter = math.ceil(len(tables) / 4)
    room = max(5, quarter)
    columns = dict[str, int]()
    filled = Counter[int]()
    linked = list(
        nx.lexicographical_topological_sort(order, key=lambda name: -len(nx.descendants(order, name)))
    )
    for table in sorted(linked, key=lambda name: not order.degree(name)):
        column = max((columns[parent] + 1 for parent in order.predecessors(table)), default=0)
        while filled[column] >= (room if order.degree(table) else quarter):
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

"""What a cutoff adds to a row: its age, and how many children it has had, and how lately."""

import numpy as np

from reldl.data.schema import Link, Schema
from reldl.features.graph.graph import Graph, relations_into
from reldl.features.graph.visits import Visits
from reldl.features.graph.walk import CUTOFF, NODE, visible_children
from reldl.utils.jit import Array, kernel
from reldl.utils.times import ALWAYS

AGE_STEPS = 11
PER_LINK = 3


def context_width(schema: Schema, table: str) -> int:
    """A flag for the blank node, the activity of each link to children, and the age of a timed row."""
    age_width = AGE_STEPS if schema[table].is_timed else 0
    return 1 + PER_LINK * len(child_links(schema, table)) + age_width


def child_ranges(graph: Graph, link: Link, visits: Array) -> Array:
    """For each visit of the parent table, the range of `Edges.children` that it may see."""
    edges = graph.edges[link]
    inherits = link in graph.schema[link.child].time_from
    own_times = graph.nodes[link.parent].times
    times = graph.nodes[link.child].times
    return visible_children(visits, own_times, inherits, edges.starts, edges.children, times)


class Context:
    """Describes visits to one table as `[visits, context_width]` floats, with `unit` as the scale of time."""

    def __init__(self, graph: Graph, table: str, unit: int) -> None:
        self._graph = graph
        self._table = table
        self._unit = unit
        self._links = child_links(graph.schema, table)
        self._width = context_width(graph.schema, table)

    def __call__(self, visits: Array) -> Array:
        graph = self._graph
        nodes = graph.nodes[self._table]
        out = np.zeros((len(visits), self._width), np.float32)
        out[:, 0] = Visits.of(visits).nodes == len(nodes)
        for i, link in enumerate(self._links):
            ranges = child_ranges(graph, link, visits)
            children = graph.edges[link].children
            _activity(
                out, 1 + PER_LINK * i, visits, ranges, children, graph.nodes[link.child].times, self._unit
            )
        if graph.schema[self._table].is_timed:
            _ages(out, self._width - AGE_STEPS, visits, nodes.times, self._unit)
        return out


def child_links(schema: Schema, table: str) -> list[Link]:
    return [relation.link for relation in relations_into(schema, table) if relation.from_children]


@kernel
def _ages(out: Array, column: int, visits: Array, times: Array, unit: int) -> None:
    """Piecewise-linear steps of log age, each threefold, from 1/729 of a unit to 243 units."""
    for i in range(len(visits)):
        if visits[i, NODE] < len(times):
            age = max(visits[i, CUTOFF] - times[visits[i, NODE]], 1) / unit
            level = np.log(np.float32(age)) / np.float32(np.log(3.0)) + np.float32(6)
            for step in range(AGE_STEPS):
                out[i, column + step] = min(max(level - step, 0), 1) - 0.5


@kernel
def _activity(
    out: Array, column: int, visits: Array, ranges: Array, children: Array, times: Array, unit: int
) -> None:
    """Log count of children, and the nearness of the latest and of the first."""
    for i in range(len(visits)):
        first = ranges[i, 0]
        end = ranges[i, 1]
        if end > first:
            out[i, column] = np.log1p(np.float32(end - first)) / 3
            if times[children[first]] != ALWAYS:
                for j, place in enumerate((end - 1, first)):
                    age = max(visits[i, CUTOFF] - times[children[place]], 0) / unit
                    out[i, column + 1 + j] = 2 / (1 + np.log1p(np.float32(age)))

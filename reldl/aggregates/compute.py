"""Computing features for seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from reldl.aggregates.events import Events, anchor_nodes, events_along
from reldl.aggregates.features import Feature, Measure, measured
from reldl.aggregates.paths import Path
from reldl.aggregates.windows import STATISTICS, WINDOWS, ages, summarise, window_bounds
from reldl.graph.build import graph_of
from reldl.graph.graph import Graph
from reldl.graph.kernel import Array
from reldl.graph.walk import CUTOFF
from reldl.snapshot.cells import as_text
from reldl.snapshot.columns import instants
from reldl.snapshot.snapshot import Snapshot
from reldl.times import DAY, NEVER

_YEAR = 365.2425
_WINDOW = {name: i for i, name in enumerate(WINDOWS)}
_Key = TypeVar("_Key")


class Aggregator:
    """Computes features on one snapshot, and keeps the event lists and columns that they need."""

    def __init__(self, snapshot: Snapshot, graph: Graph | None = None) -> None:
        """`graph` links the snapshot's rows, by default as they are. Several of its nodes may share a row."""
        # Not the snapshot itself, which holds this in turn.
        self._frames, self._timezone = snapshot.frames, snapshot.timezone
        self._graph = graph or graph_of(snapshot)
        self._events: dict[Path, Events] = {}
        self._values: dict[tuple[str, Measure], Array] = {}

    def fill(self, out: Array, features: Mapping[int, Feature], seeds: Array, unit: int) -> None:
        """Write each feature to its row of `out`, with NaN where there is nothing to summarise.

        `unit` is the length of a horizon.
        """
        cutoffs = seeds[:, CUTOFF].copy()
        for anchor, of_anchor in _grouped(features, lambda i: features[i].path.anchor):
            owners = anchor_nodes(self._graph, anchor, seeds)
            order = np.argsort(owners, kind="stable")
            back = np.argsort(order)
            for path, of_path in _grouped(of_anchor, lambda i: features[i].path):
                if not path.down:
                    out[of_path] = [self._of_row(features[i], owners, cutoffs) for i in of_path]
                    continue
                if path not in self._events:
                    self._events[path] = events_along(self._graph, path)
                events = self._events[path]
                bounds = window_bounds(owners[order], cutoffs[order], events.starts, events.times, unit)
                for measure, places in _grouped(of_path, lambda i: features[i].measure):
                    if measure.column is None:
                        found = np.array(
                            [self._of_rows(features[i], events, bounds, cutoffs[order], unit) for i in places]
                        )
                    else:
                        wanted = [
                            (STATISTICS.index(features[i].statistic), _WINDOW[features[i].window])
                            for i in places
                        ]
                        found = summarise(
                            self._measured(path.table, measure), events.nodes, bounds, np.array(wanted)
                        )
                    out[places] = found.take(back, axis=1)

    def _of_row(self, feature: Feature, nodes: Array, cutoffs: Array) -> Array:
        values = self._measured(feature.path.table, feature.measure)[nodes]
        if feature.statistic == "value":
            return values
        days = ages(values, cutoffs)
        return days if feature.statistic == "age" else days % _YEAR

    def _of_rows(self, feature: Feature, events: Events, bounds: Array, cutoffs: Array, unit: int) -> Array:
        first, start, end = bounds[:, 0], bounds[:, _WINDOW[feature.window]], bounds[:, -1]
        if feature.statistic == "count":
            counts: Array = end - start
            return counts

        def age(places: Array) -> Array:
            times = events.times.take(places, mode="clip") if len(events.times) else places
            return ages(np.where(end > places, times, NEVER), cutoffs)

        if feature.statistic == "age":
            return age(start)
        if feature.statistic == "rate":
            # Rows a horizon since the first. Unlike their count, it does not grow as the database ages.
            rate: Array = (end - first) / (np.nan_to_num(age(first)) * DAY / unit + 1)
            return rate
        # The window's count against what the rate since the first row would give.
        days = WINDOWS[feature.window].horizons * unit / DAY
        trend: Array = (end - start + 1) / ((end - first) * days / np.maximum(age(first), days) + 1)
        return trend

    def _measured(self, table: str, measure: Measure) -> Array:
        """The measure for each node, and then a missing one for node -1. Times stay instants."""
        if (table, measure) not in self._values:
            nodes = self._graph.nodes[table]
            values = (
                nodes.times
                if measure.column is None
                else self._read(table, measure.column, measure.value)[nodes.rows]
            )
            self._values[table, measure] = np.append(
                values, NEVER if values.dtype == np.int64 else np.float32("nan")
            )
        return self._values[table, measure]

    def _read(self, table: str, column: str, value: str | None) -> Array:
        cells, column_type = self._frames[table][column], self._graph.schema[table].types[column]
        if column_type.is_temporal:
            return instants(cells, column_type, self._timezone)
        return measured(as_text(cells).str.len_chars() if column_type.kind == "text" else cells, value)


def _grouped(places: Iterable[int], key: Callable[[int], _Key]) -> Iterable[tuple[_Key, list[int]]]:
    groups = defaultdict(list)
    for place in places:
        groups[key(place)].append(place)
    return groups.items()

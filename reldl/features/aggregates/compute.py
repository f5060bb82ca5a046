"""Computing features for seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from reldl.data.snapshot.arrays import Chunks, slices
from reldl.data.snapshot.cells import as_text
from reldl.data.snapshot.columns import instants
from reldl.data.snapshot.keys import at_parents
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.events import Events, anchor_nodes, events_along
from reldl.features.aggregates.features import Feature, Measure, measured
from reldl.features.aggregates.paths import Path
from reldl.features.aggregates.windows import STATISTICS, WINDOWS, ages, summarise, window_bounds
from reldl.features.graph.build import graph_of
from reldl.features.graph.graph import Graph
from reldl.features.graph.walk import CUTOFF
from reldl.utils.jit import Array, inverse
from reldl.utils.threads import run_all
from reldl.utils.times import DAY, NEVER

_YEAR = 365.2425
_WINDOW = {name: i for i, name in enumerate(WINDOWS)}
_Key = TypeVar("_Key")


class _Asked(NamedTuple):
    """Seeds in order of their anchor rows, so that those of one row share its running totals."""

    owners: Array
    cutoffs: Array
    places: Array
    """Where each seed stands in that order."""
    unit: int


class Aggregator:
    """Computes features on one snapshot, which keeps the event lists and columns that they need."""

    def __init__(self, snapshot: Snapshot, graph: Graph | None = None) -> None:
        """By default the graph is the snapshot's own. Another, whose nodes may share rows, needs a new snapshot."""
        self._snapshot, self._graph = snapshot, graph or graph_of(snapshot)

    def fill(self, out: Array, features: Mapping[int, Feature], seeds: Array, unit: int) -> None:
        """Write each feature to its row of `out`, with NaN where there is nothing to summarise.

        `unit` is the length of a horizon.
        """
        cutoffs = seeds[:, CUTOFF].copy()
        for anchor, of_anchor in _grouped(features, lambda i: features[i].path.anchor):
            owners = anchor_nodes(self._graph, anchor, seeds)
            order = np.argsort(owners, kind="stable")
            asked = _Asked(owners[order], cutoffs[order], inverse(order), unit)
            jobs = []
            for path, of_path in _grouped(of_anchor, lambda i: features[i].path):
                if path.down:
                    jobs.append(self._jobs(out, {i: features[i] for i in of_path}, path, asked))
                else:
                    out[of_path] = [self._of_row(features[i], owners, cutoffs) for i in of_path]
            run_all(chain(*jobs), len(seeds))

    def _jobs(
        self, out: Array, features: dict[int, Feature], path: Path, asked: _Asked
    ) -> Iterator[Callable[[], None]]:
        """One for each measure along the path. What they share is made here, on the calling thread."""
        events = Events(
            *self._snapshot.memoize_arrays(("events", path), lambda: events_along(self._graph, path))
        )
        bounds = window_bounds(asked.owners, asked.cutoffs, events.starts, events.times, asked.unit)

        def fill(places: list[int], values: Array | None) -> None:
            wanted = [features[i] for i in places]
            if values is None:
                found = np.array(
                    [self._of_rows(x, events, bounds, asked.cutoffs, asked.unit) for x in wanted]
                )
            else:
                pairs = np.array([(STATISTICS.index(x.statistic), _WINDOW[x.window]) for x in wanted])
                found = summarise(values, events.nodes, bounds, pairs)
            out[places] = found.take(asked.places, axis=1)

        for measure, places in _grouped(features, lambda i: features[i].measure):
            yield partial(
                fill, places, None if measure.column is None else self._measured(path.table, measure)
            )

    def _of_row(self, feature: Feature, nodes: Array, cutoffs: Array) -> Array:
        values = self._measured(feature.path.table, feature.measure)
        missing = NEVER if values.dtype == np.int64 else np.nan
        values = at_parents(values, nodes, missing, missing)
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
        """The measure for each node. Times stay instants."""
        nodes = self._graph.nodes[table]
        column = measure.column
        if column is None:
            return nodes.times

        def read() -> Chunks:
            cells, column_type = self._snapshot.frames[table][column], self._graph.schema[table].types[column]
            values = np.empty(len(cells), np.int64 if column_type.is_temporal else np.float32)
            for rows in slices(len(cells)):
                if column_type.is_temporal:
                    values[rows] = instants(cells[rows], column_type, self._snapshot.timezone)
                else:
                    is_text = column_type.kind == "text"
                    values[rows] = measured(
                        as_text(cells[rows]).str.len_chars() if is_text else cells[rows], measure
                    )
            return ((values[nodes.rows[part]],) for part in slices(len(nodes)))

        return self._snapshot.memoize_arrays(("measured", table, measure), read)[0]


def _grouped(places: Iterable[int], key: Callable[[int], _Key]) -> Iterable[tuple[_Key, list[int]]]:
    groups = defaultdict(list)
    for place in places:
        groups[key(place)].append(place)
    return groups.items()

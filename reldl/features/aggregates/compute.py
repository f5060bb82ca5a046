"""Computing exact aggregates for seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from reldl.data.snapshot.arrays import Chunks, slices
from reldl.data.snapshot.cells import as_text
from reldl.data.snapshot.columns import instants
from reldl.data.snapshot.keys import at_parents
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.event_index import SortedQueries
from reldl.features.aggregates.events import PathEvents, anchor_nodes, events_along
from reldl.features.aggregates.features import Feature, Measure, measured
from reldl.features.aggregates.paths import Path
from reldl.features.aggregates.windows import STATISTICS, WINDOWS, ages, summarise
from reldl.features.graph.build import graph_of
from reldl.features.graph.graph import Graph
from reldl.features.graph.visits import Visits
from reldl.utils.jit import Array
from reldl.utils.threads import run_all
from reldl.utils.times import DAY, NEVER

_DAYS_IN_YEAR = 365.2425
_WINDOW_INDEX = {name: i for i, name in enumerate(WINDOWS)}
_Key = TypeVar("_Key")


class Aggregator:
    """Computes aggregates on one snapshot, which keeps the event lists and columns that they need."""

    def __init__(self, snapshot: Snapshot, graph: Graph | None = None) -> None:
        """By default the graph is the snapshot's own. Another, whose nodes may share rows, needs a new snapshot."""
        self._snapshot = snapshot
        self._graph = graph or graph_of(snapshot)

    def fill(self, out: Array, features: Mapping[int, Feature], seeds: Array, unit: int) -> None:
        """Write each feature to its row of `out`, with NaN where there is nothing to aggregate.

        `unit` is the length of a horizon.
        """
        cutoffs = Visits.of(seeds).cutoffs.copy()
        for anchor, of_anchor in _grouped(features, lambda feature: feature.path.anchor).items():
            owners = anchor_nodes(self._graph, anchor, seeds)
            queries = SortedQueries.of(owners, cutoffs)
            jobs = []
            for path, of_path in _grouped(of_anchor, lambda feature: feature.path).items():
                if path.down:
                    jobs.append(self._jobs(out, of_path, path, queries, unit))
                else:
                    for position, feature in of_path.items():
                        out[position] = self._of_own_row(feature, owners, cutoffs)
            run_all(chain(*jobs), len(seeds))

    def _jobs(
        self, out: Array, features: dict[int, Feature], path: Path, queries: SortedQueries, unit: int
    ) -> Iterator[Callable[[], None]]:
        """One for each measure along the path. What they share is made here, on the calling thread."""
        make = partial(events_along, self._graph, path)
        events = PathEvents(*self._snapshot.memoize_arrays(("events", path), make))
        bounds = events.windows(queries, unit)

        def write(wanted: dict[int, Feature], results: Array) -> None:
            out[list(wanted)] = results.take(queries.positions, axis=1)

        def fill_from_times(wanted: dict[int, Feature]) -> None:
            results = [
                _of_times(feature, events, bounds, queries.cutoffs, unit) for feature in wanted.values()
            ]
            write(wanted, np.array(results))

        def fill_from_values(wanted: dict[int, Feature], values: Array) -> None:
            pairs = [
                (STATISTICS.index(feature.statistic), _WINDOW_INDEX[feature.window])
                for feature in wanted.values()
            ]
            write(wanted, summarise(values, events.nodes, bounds, np.array(pairs)))

        for measure, of_measure in _grouped(features, lambda feature: feature.measure).items():
            if measure.column is None:
                yield partial(fill_from_times, of_measure)
            else:
                yield partial(fill_from_values, of_measure, self._measured(path.table, measure))

    def _of_own_row(self, feature: Feature, nodes: Array, cutoffs: Array) -> Array:
        values = self._measured(feature.path.table, feature.measure)
        missing = NEVER if values.dtype == np.int64 else np.nan
        values = at_parents(values, nodes, missing, missing)
        if feature.statistic == "value":
            return values
        days = ages(values, cutoffs)
        return days if feature.statistic == "age" else days % _DAYS_IN_YEAR

    def _measured(self, table: str, measure: Measure) -> Array:
        """The measure for each node. Times stay instants."""
        if measure.column is None:
            return self._graph.nodes[table].times
        make = partial(self._measure_nodes, table, measure.column, measure)
        return self._snapshot.memoize_arrays(("measured", table, measure), make)[0]

    def _measure_nodes(self, table: str, column: str, measure: Measure) -> Chunks:
        cells = self._snapshot.frames[table][column]
        column_type = self._graph.schema[table].types[column]
        values = np.empty(len(cells), np.int64 if column_type.is_temporal else np.float32)
        for rows in slices(len(cells)):
            if column_type.is_temporal:
                values[rows] = instants(cells[rows], column_type, self._snapshot.timezone)
            elif column_type.kind == "text":
                values[rows] = measured(as_text(cells[rows]).str.len_chars(), measure)
            else:
                values[rows] = measured(cells[rows], measure)
        nodes = self._graph.nodes[table]
        return ((values[nodes.rows[part]],) for part in slices(len(nodes)))


def _of_times(feature: Feature, events: PathEvents, bounds: Array, cutoffs: Array, unit: int) -> Array:
    """A statistic that reads only how many events there were, and when."""
    first = bounds[:, 0]
    start = bounds[:, _WINDOW_INDEX[feature.window]]
    end = bounds[:, -1]

    def age(positions: Array) -> Array:
        times = events.times.take(positions, mode="clip") if len(events.times) else positions
        return ages(np.where(end > positions, times, NEVER), cutoffs)

    result: Array
    if feature.statistic == "count":
        result = end - start
    elif feature.statistic == "age":
        result = age(start)
    elif feature.statistic == "rate":
        # Rows a horizon since the first. Unlike their count, it does not grow as the database ages.
        horizons_since_first = np.nan_to_num(age(first)) * DAY / unit
        result = (end - first) / (horizons_since_first + 1)
    else:
        # The window's count against what the rate since the first row would give.
        days = WINDOWS[feature.window].horizons * unit / DAY
        expected = (end - first) * days / np.maximum(age(first), days)
        result = (end - start + 1) / (expected + 1)
    return result


def _grouped(
    features: Mapping[int, Feature], key: Callable[[Feature], _Key]
) -> dict[_Key, dict[int, Feature]]:
    groups: dict[_Key, dict[int, Feature]] = defaultdict(dict)
    for position, feature in features.items():
        groups[key(feature)][position] = feature
    return groups

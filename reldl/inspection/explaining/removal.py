"""What a score would be if a row had never existed, measured by removing the row and scoring again."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.compute import Aggregator
from reldl.features.graph.build import graph_of
from reldl.features.graph.graph import Graph
from reldl.features.graph.walk import NODE
from reldl.features.pipeline import FeaturePipeline, ModelInputs
from reldl.inspection.explaining.counterfactuals import copies, without
from reldl.inspection.explaining.reach import Credit
from reldl.inspection.explaining.sources import Sources
from reldl.models.estimators.ensemble import Ensemble
from reldl.utils.jit import Array

Row = tuple[str, int]
"""One of the user's tables, and a node of it."""

_FEWEST_TRIED, _MOST_TRIED = 16, 64
_MOST_NODES = 2**21


@dataclass(frozen=True)
class Removal:
    pipeline: FeaturePipeline
    ensemble: Ensemble
    sources: Sources
    point_in_time: Snapshot
    seed: Array
    values: Array
    """The seed's summaries."""

    def __call__(self, credits: Iterable[Credit]) -> tuple[list[Row], Array]:
        """The rows with the most credit, and the predictions: as they are, and then without each row."""
        entity = self.pipeline.task.entity
        scope = self._merged([Credit(entity, self.seed[[NODE]], np.zeros(1)), *credits])
        size = sum(len(x.nodes) for x in scope)
        ranked = sorted(
            (amount, table, node)
            for table, nodes, amounts in scope
            if not self.sources.home_link(table)
            for node, amount in zip(nodes.tolist(), amounts.tolist(), strict=True)
            if (table, node) != (entity, self.seed[NODE])
        )[::-1]
        rows = [x[1:] for x in ranked[: np.clip(_MOST_NODES // size, _FEWEST_TRIED, _MOST_TRIED)]]
        values = self._summaries_without(rows, {x.table: x.nodes for x in scope})
        inputs = ModelInputs(self.point_in_time, np.tile(self.seed, (len(values), 1)), values)
        graph_for = partial(self._graph_without, rows)
        ensemble = self.ensemble
        outputs = {
            name: member.counterfactuals(inputs, graph_for) for name, member in ensemble.members.items()
        }
        return rows, ensemble.objective.predictions(ensemble.combine(outputs)).numpy()

    def _merged(self, credits: list[Credit]) -> list[Credit]:
        """One for each table, with sorted nodes. The credit of late columns also goes to their rows."""
        graph, parts = graph_of(self.point_in_time), defaultdict(list)
        for table, nodes, amounts in credits:
            parts[table].append((nodes, amounts))
            if link := self.sources.home_link(table):
                parts[link.parent].append((graph.edges[link].parents[nodes], amounts))
        merged = []
        for table in graph.nodes:
            nodes, amounts = map(np.concatenate, zip((np.zeros(0, int),) * 2, *parts[table], strict=True))
            nodes, places = np.unique(nodes, return_inverse=True)
            merged.append(Credit(table, nodes, np.bincount(places, amounts)))
        return merged

    def _summaries_without(self, rows: list[Row], scope: dict[str, Array]) -> Array:
        """All at once, on one copy of the seed's neighbourhood for each row. Past labels stay as they are."""
        graph, count = graph_of(self.point_in_time), 1 + len(rows)
        worlds = copies(graph, scope, count)
        for table, kept in scope.items():
            gone = [
                np.searchsorted(kept, node) * count + k for k, (x, node) in enumerate(rows, 1) if x == table
            ]
            worlds = without(worlds, self.sources, table, np.array(gone, np.int64))
        seeds = np.tile(self.seed, (count, 1))
        first = np.searchsorted(scope[self.pipeline.task.entity], self.seed[NODE]) * count
        seeds[:, NODE] = first + np.arange(count)
        frames = {x: self.point_in_time.frames[x][graph.nodes[x].rows[kept]] for x, kept in scope.items()}
        excerpt = Snapshot(graph.schema, frames, self.point_in_time.timezone)
        found = np.tile(self.values[:, None], count)
        features = {i: x for i, x in enumerate(self.pipeline.features) if x.is_aggregate}
        Aggregator(excerpt, worlds).fill(found, features, seeds, self.pipeline.unit)
        # Of a very long history only the end was copied, so apply each change to the true value.
        moved = found.T + np.nan_to_num(self.values - found[:, 0])
        return np.where(np.isclose(found.T, found[:, 0], 0, 0, equal_nan=True), self.values, moved)

    def _graph_without(self, rows: list[Row], index: int) -> Graph:
        """The first is the graph as it is, and each of the others lacks one of the rows."""
        graph = graph_of(self.point_in_time)
        if index == 0:
            return graph
        table, node = rows[index - 1]
        return without(graph, self.sources, table, np.array([node]))

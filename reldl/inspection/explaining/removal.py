"""What a score would be if a row had never existed, measured by removing the row and scoring again."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.compute import Aggregator
from reldl.features.graph.build import graph_of
from reldl.features.graph.graph import Graph
from reldl.features.graph.walk import NODE
from reldl.features.pipeline import FeaturePipeline, ModelInputs
from reldl.inspection.explaining.counterfactuals import copies, without
from reldl.inspection.explaining.origins import InputOrigins
from reldl.inspection.explaining.reach import Credit
from reldl.models.estimators.ensemble import Ensemble
from reldl.utils.jit import Array

_FEWEST_TRIED = 16
_MOST_TRIED = 64
_MOST_NODES = 2**21
"""In all the copies of a neighbourhood together."""


class Row(NamedTuple):
    """One of the user's tables, and a node of it."""

    table: str
    node: int


@dataclass(frozen=True)
class Removal:
    """Scores one seed again without each of the rows that are expected to matter most."""

    pipeline: FeaturePipeline
    ensemble: Ensemble
    origins: InputOrigins
    point_in_time: Snapshot
    seed: Array
    values: Array
    """The seed's features."""

    def __call__(self, credits: Iterable[Credit]) -> tuple[list[Row], Array]:
        """The rows with the most credit, and the predictions: as they are, and then without each row."""
        own = Credit(self.pipeline.task.entity, self.seed[[NODE]], np.zeros(1))
        merged = self._merged([own, *credits])
        rows = self._likeliest(merged)
        features = self._features_without(rows, {credit.table: credit.nodes for credit in merged})
        inputs = ModelInputs(self.point_in_time, np.tile(self.seed, (len(features), 1)), features)
        graph_for = partial(self._graph_without, rows)
        ensemble = self.ensemble
        outputs = {
            name: member.counterfactuals(inputs, graph_for) for name, member in ensemble.members.items()
        }
        return rows, ensemble.objective.predictions(ensemble.combine(outputs)).numpy()

    def _merged(self, credits: list[Credit]) -> list[Credit]:
        """One for each table, with sorted nodes. The credit of late columns also goes to their rows."""
        graph = graph_of(self.point_in_time)
        by_table = {table: [Credit(table, np.zeros(0, int), np.zeros(0, int))] for table in graph.nodes}
        for credit in credits:
            by_table[credit.table].append(credit)
            if link := self.origins.home_link(credit.table):
                parents = graph.edges[link].parents[credit.nodes]
                by_table[link.parent].append(Credit(link.parent, parents, credit.amounts))
        merged = []
        for table, parts in by_table.items():
            nodes, node_ids = np.unique(np.concatenate([part.nodes for part in parts]), return_inverse=True)
            amounts = np.concatenate([part.amounts for part in parts])
            merged.append(Credit(table, nodes, np.bincount(node_ids, amounts)))
        return merged

    def _likeliest(self, credits: list[Credit]) -> list[Row]:
        """The user's rows with the most credit, other than the seed's own, and as many as can be afforded."""
        own = Row(self.pipeline.task.entity, self.seed[NODE])
        amounts: dict[Row, float] = {}
        for credit in credits:
            if not self.origins.home_link(credit.table):
                rows = [Row(credit.table, node) for node in credit.nodes.tolist()]
                amounts.update(zip(rows, credit.amounts.tolist(), strict=True))
        amounts.pop(own, None)
        ranked = sorted(amounts, key=lambda row: (amounts[row], row), reverse=True)
        size = sum(len(credit.nodes) for credit in credits)
        return ranked[: np.clip(_MOST_NODES // size, _FEWEST_TRIED, _MOST_TRIED)]

    def _features_without(self, rows: list[Row], scope: dict[str, Array]) -> Array:
        """All at once, on one copy of the seed's neighbourhood for each row. Past labels stay as they are."""
        graph = graph_of(self.point_in_time)
        count = 1 + len(rows)
        counterfactuals = copies(graph, scope, count)
        frames = {}
        for table, kept in scope.items():
            removed = [
                np.searchsorted(kept, row.node) * count + copy
                for copy, row in enumerate(rows, 1)
                if row.table == table
            ]
            counterfactuals = without(counterfactuals, self.origins, table, np.array(removed, np.int64))
            frames[table] = self.point_in_time.frames[table][graph.nodes[table].rows[kept]]
        excerpt = Snapshot(graph.schema, frames, self.point_in_time.timezone)

        seeds = np.tile(self.seed, (count, 1))
        first_copy = np.searchsorted(scope[self.pipeline.task.entity], self.seed[NODE]) * count
        seeds[:, NODE] = first_copy + np.arange(count)
        computed = np.tile(self.values[:, None], count)
        aggregates = {
            position: feature
            for position, feature in enumerate(self.pipeline.features)
            if feature.is_aggregate
        }
        Aggregator(excerpt, counterfactuals).fill(computed, aggregates, seeds, self.pipeline.unit)

        # Of a very long history only the end was copied, so apply each change to the true value.
        with_every_row = computed[:, 0]
        changed = computed.T + np.nan_to_num(self.values - with_every_row)
        is_unchanged = np.isclose(computed.T, with_every_row, rtol=0, atol=0, equal_nan=True)
        return np.where(is_unchanged, self.values, changed)

    def _graph_without(self, rows: list[Row], index: int) -> Graph:
        """The first is the graph as it is, and each of the others lacks one of the rows."""
        graph = graph_of(self.point_in_time)
        if index == 0:
            return graph
        table, node = rows[index - 1]
        return without(graph, self.origins, table, np.array([node]))

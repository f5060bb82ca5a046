"""Hiding a random part of each training batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from reldl.features.graph.graph import relations_into
from reldl.features.graph.sampler import Block
from reldl.models.fitting.plan import FitSetup, Plan, PlanContext
from reldl.models.pretraining.views import masked
from reldl.models.training.hooks import TrainingData, TrainingHook
from reldl.nn.batch import Batch
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.validation import check_fraction


@dataclass(frozen=True)
class _Hiding(Plan, TrainingHook):
    """A plan that is its own hook on the batch."""

    rate: float = 0.2

    constraints: ClassVar = {"rate": partial(check_fraction, positive=True)}

    def training_data(self, training_data: TrainingData, context: PlanContext) -> TrainingData:
        return training_data.with_hook(self)


class _HidingNeighbors(_Hiding):
    def check(self, setup: FitSetup) -> None:
        schema = setup.pipeline.point_in_time_schema
        entity = schema[setup.pipeline.task.entity]
        if not (relations_into(schema, entity.name) or entity.shared or entity.nearest):
            raise Error(
                f"{self.name} has no effect, since no edge leads to table {entity.name!r}. "
                "Leave it out, or try FeatureMasking."
            )


class EdgeDropping(_HidingNeighbors):
    """Leave some of the sampled edges out of each training step.

    Args:
        rate: The probability that an edge is left out.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> model = reldl.fit(db, task, model=gnn, plans=[reldl.plans.EdgeDropping(rate=0.1)])
    """

    def batch(self, batch: Batch, indices: Array) -> Batch:
        return _keeping(
            batch, lambda _, sources: torch.rand(len(sources), device=sources.device) >= self.rate
        )


class RowDropping(_HidingNeighbors):
    """Leave some of the sampled rows out of each training step, so that they send no messages.

    Args:
        rate: The probability that a row is left out.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> model = reldl.fit(db, task, model=gnn, plans=[reldl.plans.RowDropping(rate=0.1)])
    """

    def batch(self, batch: Batch, indices: Array) -> Batch:
        kept = {
            table: torch.rand(len(visits.context), device=visits.context.device) >= self.rate
            for table, visits in batch.tables.items()
        }
        return _keeping(batch, lambda table, sources: kept[table][sources])


class FeatureMasking(_Hiding):
    """Blank some of the numbers, categories and aggregates in each training step.

    Args:
        rate: The probability that a cell is blank.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> model = reldl.fit(db, task, model=gnn, plans=[reldl.plans.FeatureMasking(rate=0.1)])
    """

    def batch(self, batch: Batch, indices: Array) -> Batch:
        return masked(batch, self.rate)


def _keeping(batch: Batch, keeps: Callable[[str, Tensor], Tensor]) -> Batch:
    """With only the edges that `keeps` marks, given their source table and visits."""
    blocks = []
    for block in batch.blocks:
        edges = {}
        for relation, (offsets, sources) in block.edges.items():
            kept = keeps(relation.source, sources)
            kept_before = pad(kept.cumsum(0), (1, 0))
            edges[relation] = kept_before[offsets].to(offsets.dtype), sources[kept]
        blocks.append(Block(block.targets, edges))
    return replace(batch, blocks=blocks)

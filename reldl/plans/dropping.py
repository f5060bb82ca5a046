"""Hiding a random part of each training batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from reldl.features.graph.sampler import Block
from reldl.models.fitting.plan import Plan
from reldl.models.pretraining.views import masked
from reldl.models.training.hooks import TrainingData, TrainingHook
from reldl.nn.batch import Batch
from reldl.utils.jit import Array
from reldl.utils.validation import check_fraction

if TYPE_CHECKING:
    from reldl.models.fitting.trainer import Trainer


@dataclass(frozen=True)
class _Hiding(Plan, TrainingHook):
    rate: float = 0.2

    constraints: ClassVar = {"rate": partial(check_fraction, positive=True)}

    def training_data(self, training_data: TrainingData, trainer: "Trainer") -> TrainingData:
        return training_data.with_hook(self)


class EdgeDropping(_Hiding):
    """Each sampled edge is left out of a step with the chance `rate`."""

    def batch(self, batch: Batch, indices: Array) -> Batch:
        return _keeping(
            batch, lambda _, sources: torch.rand(len(sources), device=sources.device) >= self.rate
        )


class RowDropping(_Hiding):
    """Each sampled row is heard by no neighbour in a step with the chance `rate`."""

    def batch(self, batch: Batch, indices: Array) -> Batch:
        kept = {
            table: torch.rand(len(part.context), device=part.context.device) >= self.rate
            for table, part in batch.tables.items()
        }
        return _keeping(batch, lambda table, sources: kept[table][sources])


class FeatureMasking(_Hiding):
    """Each number, category and aggregate is blank in a step with the chance `rate`."""

    def batch(self, batch: Batch, indices: Array) -> Batch:
        return masked(batch, self.rate)


def _keeping(batch: Batch, keeps: Callable[[str, Tensor], Tensor]) -> Batch:
    """With only the edges that `keeps` marks, given their source table and visits."""
    blocks = []
    for block in batch.blocks:
        edges = {}
        for relation, (offsets, sources) in block.edges.items():
            kept = keeps(relation.source, sources)
            edges[relation] = pad(kept.cumsum(0), (1, 0))[offsets].to(offsets.dtype), sources[kept]
        blocks.append(Block(block.targets, edges))
    return replace(batch, blocks=blocks)

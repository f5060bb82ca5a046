"""Hiding a random part of each training batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import pad

from reldl.features.graph.sampler import Block
from reldl.models.fitting.plan import Plan
from reldl.models.pretraining.views import masked
from reldl.models.training.loop import TrainingData
from reldl.nn.network import Batch

if TYPE_CHECKING:
    from reldl.models.fitting.trainer import Trainer


@dataclass(frozen=True)
class _Hiding(Plan):
    rate: float = 0.2

    def __post_init__(self) -> None:
        self.require("rate", below=1)

    def training_data(self, training_data: TrainingData, trainer: "Trainer") -> TrainingData:
        return replace(training_data, alterations=(*training_data.alterations, self.alter))

    def alter(self, batch: Batch) -> Batch:
        raise NotImplementedError


class EdgeDropping(_Hiding):
    """Each sampled edge is left out of a step with the chance `rate`."""

    def alter(self, batch: Batch) -> Batch:
        return _keeping(
            batch, lambda _, sources: torch.rand(len(sources), device=sources.device) >= self.rate
        )


class RowDropping(_Hiding):
    """Each sampled row is heard by no neighbour in a step with the chance `rate`."""

    def alter(self, batch: Batch) -> Batch:
        kept = {
            table: torch.rand(len(part.context), device=part.context.device) >= self.rate
            for table, part in batch.tables.items()
        }
        return _keeping(batch, lambda table, sources: kept[table][sources])


class FeatureMasking(_Hiding):
    """Each number, category and aggregate is blank in a step with the chance `rate`."""

    def alter(self, batch: Batch) -> Batch:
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

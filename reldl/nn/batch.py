"""What a network reads in one step."""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

import torch
from torch import Tensor
from torch_frame import TensorFrame

from reldl.features.graph.sampler import Block

States = dict[str, Tensor]
"""`[visits, channels]` for each table."""
Contexts = dict[str, Tensor]
"""`[visits, context width]` for each table."""


class Extra:
    """Something that a hook attaches to a batch, for itself or another hook to find by its type."""

    def before_head(self, states: Tensor) -> Tensor:
        """What the network's head reads in place of the seeds' states."""
        return states


SomeExtra = TypeVar("SomeExtra", bound=Extra)


@dataclass(frozen=True)
class TableBatch:
    """The sampled visits of one table. A visit is a row as seen from one cutoff."""

    frame: TensorFrame
    places: Tensor | None
    """Each visit's row in `frame`, unless they pair up in order."""
    context: Tensor
    """`[visits, context width]`: ages, and counts of children."""


@dataclass(frozen=True)
class Batch:
    """Some seeds, which are the entities to score at their cutoffs, with their sampled neighbourhoods."""

    tables: dict[str, TableBatch]
    blocks: list[Block[Tensor]]
    """The edges of each hop, from the seeds outwards."""
    seeds: Tensor
    """Each seed's index among the visits of the entity's table."""
    features: Tensor
    """`[seeds, features]`: the tabular features, as normal scores."""
    extras: tuple[Extra, ...] = ()

    @property
    def device(self) -> torch.device:
        return self.seeds.device

    def with_extra(self, extra: Extra) -> Self:
        """A copy that holds `extra`, in place of any other of its type."""
        others = [other for other in self.extras if type(other) is not type(extra)]
        return replace(self, extras=(*others, extra))

    def extra(self, kind: type[SomeExtra]) -> SomeExtra | None:
        return next((extra for extra in self.extras if isinstance(extra, kind)), None)

"""What the interchangeable parts of a network have in common."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import Batch, States

Encoder = str | Callable[..., nn.Module]
"""The name of a row encoder, or a user's function that makes one."""


class Settings(Protocol):
    """The options of `GNN` that parts may read."""

    @property
    def conv(self) -> str | Callable[..., Any]: ...
    @property
    def channels(self) -> int: ...
    @property
    def dropout(self) -> float: ...
    @property
    def numbers(self) -> str: ...
    @property
    def heads(self) -> int: ...
    @property
    def bases(self) -> int: ...
    @property
    def sparsity(self) -> float: ...
    @property
    def smoothness(self) -> float: ...
    def encoder_of(self, table: str) -> Encoder: ...


class Part(nn.Module):
    """A module that an option of `GNN` chooses from a registry."""

    options: ClassVar[tuple[str, ...]] = ()
    """The options that it reads, besides `channels` and `dropout`. `GNN` refuses one that no part reads."""


class Conv(Part):
    """A choice for `conv`: a way from the states of all sampled rows to those of the seeds."""

    takes_edge_weights: ClassVar[bool] = False
    """Whether it can read a `WeightedBlock`."""

    @classmethod
    def propagation(cls, schema: Schema, hops: list[Hop], config: Settings) -> nn.Module:
        """A module from `(states, batch, block hooks)` to `[seeds, channels]`."""
        raise NotImplementedError


class BlockHook(Part):
    """Changes the edges of each block before a layer passes messages along them."""

    def __init__(self, hops: list[Hop], config: Settings) -> None:
        super().__init__()

    def forward(self, depth: int, states: States, block: Block[Tensor]) -> Block[Tensor]:
        """`depth` counts the layers that have run already."""
        raise NotImplementedError


class HeadHook(Part):
    """Changes the seeds' states, `[seeds, width]`, before the head reads them."""

    batch_size: ClassVar[int] = 0
    """The least that it needs in training, unless the user gives one."""

    def __init__(self, width: int, outputs: int, config: Settings) -> None:
        super().__init__()

    def forward(self, states: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError


class Hooks(nn.ModuleList):
    """Hooks in the order in which they run. Each names its own tensors, whatever its position."""

    def __init__(self, hooks: Iterable[nn.Module]) -> None:
        super().__init__(hooks)
        self.stored_names = {str(position): "" for position in range(len(self))}

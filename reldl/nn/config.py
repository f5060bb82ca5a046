"""The settings of a network."""

from collections.abc import Sequence
from dataclasses import dataclass

from reldl.errors import Error, unknown
from reldl.graph.sampler import Strategy
from reldl.nn.convs import CONVS as CONVS
from reldl.nn.convs import check_conv


@dataclass(frozen=True, kw_only=True)
class GNN:
    """A graph neural network and how it is trained. Pass it to `fit` as `model`.

    >>> GNN(conv="hgt", neighbors=(32, 8)).channels
    64
    """

    conv: str = "sage"
    """The layer: "sage", "rgcn" or "hgt"."""
    encoder: str = "linear"
    """The row encoder: "linear", or pytorch-frame's much larger "resnet"."""
    channels: int = 64
    neighbors: Sequence[int] = (16, 8)
    """How many children a row hears along each link, for each hop. Its length is the depth."""
    sampling: Strategy = "recent"
    """Which children: the most "recent", or a seeded "uniform" draw."""
    aggregates: int = 128
    """How many of the exact aggregates it also reads, the most useful first. 0 leaves the graph alone."""
    heads: int = 4
    """Attention heads of "hgt"."""
    bases: int = 8
    """Basis matrices that the relations of "rgcn" share."""
    dropout: float = 0.2
    learning_rate: float = 0.002
    batch_size: int | None = None
    """By default it grows with the number of labels, from 64 to 512."""
    precision: str = "auto"
    """With "auto", training multiplies in bfloat16 where that is faster; scores are always "float32"."""
    max_steps: int = 10_000
    """Training ends here if early stopping has not ended it."""

    @property
    def is_heavy(self) -> bool:
        """Whether encoding a row costs far more than gathering it."""
        return self.encoder != "linear"

    def __post_init__(self) -> None:
        choices = {
            "encoder": ("linear", "resnet"),
            "sampling": ("recent", "uniform"),
            "precision": ("auto", "float32"),
        }
        for option, known in choices.items():
            if getattr(self, option) not in known:
                raise unknown(option, getattr(self, option), known)
        if not isinstance(self.neighbors, Sequence) or not self.neighbors:
            raise Error(f"`neighbors` is {self.neighbors!r}. Give one count for each hop, such as (16, 8).")
        object.__setattr__(self, "neighbors", tuple(self.neighbors))
        counts = [(option, getattr(self, option)) for option in ("channels", "heads", "bases", "max_steps")]
        counts += [("neighbors", count) for count in self.neighbors]
        counts += [] if self.batch_size is None else [("batch_size", self.batch_size)]
        for option, count in counts:
            if not isinstance(count, int) or count < 1:
                raise Error(f"`{option}` holds {count!r}. Give a whole number of 1 or more.")
        if not isinstance(self.aggregates, int) or self.aggregates < 0:
            raise Error(f"`aggregates` is {self.aggregates!r}. Give a whole number of 0 or more.")
        check_conv(self.conv, self.channels, self.heads)
        if not 0 <= self.dropout < 1:
            raise Error(f"`dropout` is {self.dropout!r}. Give a share from 0 up to, but not including, 1.")
        if not self.learning_rate > 0:
            raise Error(f"`learning_rate` is {self.learning_rate!r}. Give a positive number, such as 0.003.")

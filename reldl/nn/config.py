"""The settings of a network."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Self

from torch import nn

from reldl.features.graph.sampler import Strategy
from reldl.nn.convs import CONVS as CONVS
from reldl.nn.convs import check_conv
from reldl.nn.own import OPTIONS, Own, with_objects, without_objects
from reldl.utils.errors import Error, check_no_password, unknown
from reldl.utils.files import as_path

ENCODERS = (
    *("linear", "mlp", "resnet", "ft_transformer", "tab_transformer", "tabnet", "trompt"),
    *("excelformer", "node", "gandalf", "dcn", "fignn", "t2g"),
)
NUMBERS = ("linear", "piecewise", "periodic")
_ACROSS = ("retrieval", "saint")
_WEIGHABLE = ("sage", "rgcn", "gcn", "gin", "ggnn")
Encoder = str | Callable[..., nn.Module]


@dataclass(frozen=True, kw_only=True)
class GNN:
    """A graph neural network and how it is trained. Pass it to `fit` as `model`.

    >>> GNN(conv="hgt", neighbors=(32, 8)).channels
    64
    """

    conv: str | Callable[..., Any] = field(default="sage", hash=False)
    """The layer: a name such as "sage", "rgcn" or "hgt", or your own PyG layer."""
    encoder: Encoder | Mapping[str, Encoder] = field(default="linear", hash=False)
    """The row encoder: "linear", "mlp", "resnet", "ft_transformer", "tab_transformer", "tabnet", "trompt",
    "excelformer", "node", "gandalf", "dcn", "fignn", "t2g", or your own
    `(col_stats, col_names_dict, channels) -> Module`. A dict chooses by table, and leaves the rest "linear"."""
    numbers: str = "linear"
    """How a number becomes channels: "linear", "piecewise" or "periodic"."""
    text: str | os.PathLike[str] | Callable[[list[str]], Any] = field(default="hashed", hash=False)
    """How text is embedded: as "hashed" n-grams, by a sentence-transformers model's name or folder, or by
    your own function from a list of strings to a matrix."""
    across: str | None = None
    """Attention to stored training examples: "retrieval" of the nearest with their labels, or "saint"."""
    structure: str = "fixed"
    """With "learned", each sampled edge gets a weight from its two ends, and weak ones are pruned."""
    sparsity: float = 0.02
    """What keeping every edge adds to the loss of a learned structure."""
    smoothness: float = 0.01
    """What keeping edges between unlike states adds to it."""
    channels: int = 64
    neighbors: Sequence[int] = (16, 8)
    """How many children a row hears along each link, for each hop. Its length is the depth."""
    sampling: Strategy = "recent"
    """Which children: the most "recent", or a seeded "uniform" draw."""
    aggregates: int = 128
    """How many of the exact aggregates it also reads, the most useful first. 0 leaves the graph alone."""
    heads: int = 4
    """Attention heads of "hgt", "gat", "han", "transformer" and "saint"."""
    bases: int = 8
    """Basis matrices that the relations of "rgcn" share."""
    dropout: float = 0.2
    learning_rate: float = 0.002
    batch_size: int | None = None
    """By default it grows with the number of labels, from 64 to 512. With `across` it is 512."""
    precision: str = "auto"
    """With "auto", training multiplies in bfloat16 where that is faster; scores are always "float32"."""
    max_steps: int = 10_000
    """Training ends here if early stopping has not ended it."""

    @property
    def is_heavy(self) -> bool:
        """Whether encoding a row costs far more than gathering it."""
        return any(encoder != "linear" for encoder in self._encoders)

    @property
    def own(self) -> Own:
        """The settings that `to_dict` cannot hold, for `from_dict`."""
        return {x: value for x in OPTIONS if (value := getattr(self, x)) != without_objects(value)}

    def encoder_of(self, table: str) -> Encoder:
        return self.encoder.get(table, "linear") if isinstance(self.encoder, Mapping) else self.encoder

    def check_tables(self, tables: Sequence[str]) -> None:
        for table in self.encoder if isinstance(self.encoder, Mapping) else ():
            if table not in tables:
                raise unknown("table", table, tables, "`encoder`")

    def to_dict(self) -> dict[str, Any]:
        return {option: without_objects(value) for option, value in vars(self).items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], own: Own) -> Self:
        restored = {x: with_objects(x, stored.get(x, getattr(cls, x)), own.get(x)) for x in OPTIONS}
        return cls(**{**stored, **restored})

    def __repr__(self) -> str:
        """The same in every process, since it names a checkpoint's work."""
        return f"GNN({', '.join(f'{x}={without_objects(y, exact=True)!r}' for x, y in vars(self).items())})"

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of a network must not copy a user's text model."""
        return self

    @property
    def _encoders(self) -> list[Encoder]:
        return list(self.encoder.values()) if isinstance(self.encoder, Mapping) else [self.encoder]

    def __post_init__(self) -> None:
        if isinstance(self.encoder, Mapping):
            object.__setattr__(self, "encoder", dict(self.encoder))
        if isinstance(self.text, os.PathLike):
            object.__setattr__(self, "text", str(as_path(self.text, "a text model")))
        for encoder in self._encoders:
            _check_encoder(encoder)
        _check_text(self.text)
        choices = {
            "numbers": NUMBERS,
            "structure": ("fixed", "learned"),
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
        if self.across not in (None, *_ACROSS):
            raise unknown("across", self.across, _ACROSS)
        if self.across == "saint" and self.channels % self.heads:
            raise Error(
                f'{self.channels} `channels` do not divide among the {self.heads} `heads` of "saint". '
                "Give a multiple."
            )
        if self.structure == "learned" and self.conv not in _WEIGHABLE:
            raise Error(
                f'`structure="learned"` needs a `conv` that adds up neighbours: {", ".join(_WEIGHABLE)}. '
                "Choose one of those, or leave `structure` out."
            )
        for option in ("sparsity", "smoothness"):
            if not (isinstance(weight := getattr(self, option), int | float) and 0 <= weight < math.inf):
                raise Error(f"`{option}` is {weight!r}. Give a number of 0 or more, such as 0.01.")
        if not 0 <= self.dropout < 1:
            raise Error(f"`dropout` is {self.dropout!r}. Give a share from 0 up to, but not including, 1.")
        if not self.learning_rate > 0:
            raise Error(f"`learning_rate` is {self.learning_rate!r}. Give a positive number, such as 0.003.")


def _check_encoder(encoder: object) -> None:
    if isinstance(encoder, nn.Module):
        raise Error(
            f"`encoder` is a finished {type(encoder).__name__}, but each table needs one for its own columns. "
            "Give a class or function `(col_stats, col_names_dict, channels)` that makes it."
        )
    if not callable(encoder) and encoder not in ENCODERS:
        raise unknown("encoder", encoder, ENCODERS)


def _check_text(text: object) -> None:
    if isinstance(text, str):
        check_no_password(text=text)
    if type(text).__name__ == "SentenceTransformer":
        raise Error("`text` is a SentenceTransformer. Give its `encode` method, its name or its folder.")
    if not callable(text) and not (isinstance(text, str) and text):
        raise Error(
            f'`text` is {text!r:.40}. Give "hashed", the name or folder of a sentence-transformers model, '
            "or a function from a list of strings to a matrix."
        )
    if isinstance(text, str) and text != "hashed" and not find_spec("sentence_transformers"):
        raise Error(f"`text={text!r}` needs sentence-transformers. Run: pip install sentence-transformers")

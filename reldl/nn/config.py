"""The settings of a network."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any, Self

from torch import nn

from reldl.features.graph.sampler import Strategy
from reldl.nn.across import ACROSS
from reldl.nn.encoders import ENCODERS
from reldl.nn.encoders.user import UserEncoder
from reldl.nn.layers import CONVS
from reldl.nn.layers.custom import Custom
from reldl.nn.own import OPTIONS, Own, with_objects, without_objects
from reldl.nn.part import BlockHook, Conv, Encoder, HeadHook, Part
from reldl.nn.rows import NUMBERS
from reldl.nn.structure import STRUCTURES
from reldl.nn.user_conv import check_layer
from reldl.utils.errors import Error, check_no_password, unknown
from reldl.utils.files import as_path
from reldl.utils.validation import (
    Constraints,
    apply_constraints,
    check_choice,
    check_count,
    check_fraction,
    check_neighbors,
    check_number,
    optional,
)

_REGISTRIES: dict[str, Mapping[str, type[Part] | None]] = {
    "conv": CONVS,
    "encoder": ENCODERS,
    "structure": STRUCTURES,
    "across": ACROSS,
}
"""The parts that each of these options chooses among."""


@dataclass(frozen=True, kw_only=True)
class GNN:
    """A graph neural network and how it is trained. Pass it to `fit` as `model`.

    Some options belong to certain parts, as `heads` does to the layers with attention. Changing one that no
    chosen part reads is an error, since it would have no effect.

    Examples:
        >>> gnn = reldl.GNN(conv="hgt", heads=2, channels=16, neighbors=(8, 4), max_steps=5)
        >>> reldl.fit(db, task, model=gnn).predict(db).columns
        ['customer_id', 'cutoff', 'prediction']
        >>> try:
        ...     reldl.GNN(conv="sage", bases=4)
        ... except reldl.Error as error:
        ...     print(error)
        `bases` has no effect on this GNN. It is read only with conv="rgcn". Leave it out.
    """

    conv: str | Callable[..., Any] = field(default="sage", hash=False)
    """The layer: a name such as "sage", "rgcn" or "hgt", or your own PyG layer."""
    encoder: Encoder | Mapping[str, Encoder] = field(default="linear", hash=False)
    """The row encoder: "linear", "mlp", "resnet", "ft_transformer", "tab_transformer", "tabnet", "trompt",
    "excelformer", "node", "gandalf", "dcn", "fignn", "t2g", or your own
    `(col_stats, col_names_dict, channels) -> Module`. A dict chooses by table, and leaves the rest "linear"."""
    numbers: str = "linear"
    """How a named encoder turns a number into channels: "linear", "piecewise" or "periodic"."""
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
    """What keeping edges between unlike states adds to the loss of a learned structure."""
    channels: int = 64
    """The width of each row's state."""
    neighbors: Sequence[int] = (16, 8)
    """How many children of a row are sampled along each foreign key, for each hop. Its length is the depth."""
    sampling: Strategy = "recent"
    """Which children: the most "recent", or a seeded "uniform" draw."""
    aggregates: int = 128
    """How many of the exact aggregates it also reads, the most useful first. 0 leaves the graph alone."""
    heads: int = 4
    """Attention heads of "hgt", "gat", "han", "transformer" and "saint"."""
    bases: int = 8
    """Basis matrices that the relations of "rgcn" share."""
    dropout: float = 0.2
    """The share of units that each training step leaves out."""
    learning_rate: float = 0.002
    """The step size of the AdamW optimiser."""
    batch_size: int | None = None
    """By default it grows with the number of labels, from 64 to 512. With `across` it is 512."""
    precision: str = "auto"
    """With "auto", training multiplies in bfloat16 where that is faster; scores are always "float32"."""
    max_steps: int = 10_000
    """Training ends here if early stopping has not ended it."""

    def __post_init__(self) -> None:
        apply_constraints(self, _CONSTRAINTS)
        if callable(self.conv):
            check_layer(self.conv, self.channels)
        self._check_heads()
        self._check_structure()
        self._refuse_idle_options()

    @property
    def conv_type(self) -> type[Conv]:
        return CONVS[self.conv] if isinstance(self.conv, str) else Custom

    @property
    def block_hooks(self) -> list[type[BlockHook]]:
        hook = STRUCTURES[self.structure]
        return [hook] if hook else []

    @property
    def head_hooks(self) -> list[type[HeadHook]]:
        return [ACROSS[self.across]] if self.across else []

    @property
    def part_options(self) -> set[str]:
        """The options that the chosen parts read."""
        encoders = [ENCODERS[choice] if isinstance(choice, str) else UserEncoder for choice in self._encoders]
        parts: list[type[Part]] = [self.conv_type, *encoders, *self.block_hooks, *self.head_hooks]
        return {option for part in parts for option in part.options}

    @property
    def idle_options(self) -> list[str]:
        """The options that differ from their defaults, though no chosen part reads them."""
        unread = [option for option in _CONSTRAINTS if _readers(option) and option not in self.part_options]
        return [option for option in unread if getattr(self, option) != getattr(GNN, option)]

    @property
    def is_heavy(self) -> bool:
        """Whether encoding a row costs far more than gathering it."""
        return any(encoder != "linear" for encoder in self._encoders)

    @property
    def own(self) -> Own:
        """The settings that `to_dict` cannot hold, for `from_dict`."""
        values = {option: getattr(self, option) for option in OPTIONS}
        return {option: value for option, value in values.items() if value != without_objects(value)}

    def encoder_of(self, table: str) -> Encoder:
        return self.encoder.get(table, "linear") if isinstance(self.encoder, Mapping) else self.encoder

    def check_tables(self, tables: Sequence[str]) -> None:
        """Refuse an `encoder` for a table that is not among these."""
        if isinstance(self.encoder, Mapping):
            for table in self.encoder:
                if table not in tables:
                    raise unknown("table", table, tables, "`encoder`")

    def to_dict(self) -> dict[str, Any]:
        """The settings as JSON values, with names in place of users' objects."""
        return self._stored(exact=False)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], own: Own) -> "GNN":
        """Undo `to_dict`. An option that is newer than the file has its default."""
        stored = {**GNN().to_dict(), **stored}
        options = {
            "conv": with_objects("conv", stored["conv"], own.get("conv")),
            "encoder": with_objects("encoder", stored["encoder"], own.get("encoder")),
            "numbers": stored["numbers"],
            "text": with_objects("text", stored["text"], own.get("text")),
            "across": stored["across"],
            "structure": stored["structure"],
            "sparsity": stored["sparsity"],
            "smoothness": stored["smoothness"],
            "channels": stored["channels"],
            "neighbors": stored["neighbors"],
            "sampling": stored["sampling"],
            "aggregates": stored["aggregates"],
            "heads": stored["heads"],
            "bases": stored["bases"],
            "dropout": stored["dropout"],
            "learning_rate": stored["learning_rate"],
            "batch_size": stored["batch_size"],
            "precision": stored["precision"],
            "max_steps": stored["max_steps"],
        }
        tolerant = _TolerantGNN(**options)
        return tolerant if tolerant.idle_options else cls(**options)

    def __repr__(self) -> str:
        """The same in every process and release, since it names a checkpoint's work."""
        options = [f"{key}={value!r}" for key, value in self._stored(exact=True).items()]
        return f"GNN({', '.join(options)})"

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of a network must not copy a user's text model."""
        return self

    def _stored(self, exact: bool) -> dict[str, Any]:
        """Checkpoints hold a digest of this, so even the order of the keys is part of their format."""
        return {
            "conv": without_objects(self.conv, exact),
            "encoder": without_objects(self.encoder, exact),
            "numbers": self.numbers,
            "text": without_objects(self.text, exact),
            "across": self.across,
            "structure": self.structure,
            "sparsity": self.sparsity,
            "smoothness": self.smoothness,
            "channels": self.channels,
            "neighbors": self.neighbors,
            "sampling": self.sampling,
            "aggregates": self.aggregates,
            "heads": self.heads,
            "bases": self.bases,
            "dropout": self.dropout,
            "learning_rate": self.learning_rate,
            "batch_size": self.batch_size,
            "precision": self.precision,
            "max_steps": self.max_steps,
        }

    @property
    def _encoders(self) -> list[Encoder]:
        """All that a table may get."""
        return ["linear", *self.encoder.values()] if isinstance(self.encoder, Mapping) else [self.encoder]

    def _check_heads(self) -> None:
        if "heads" not in self.part_options or self.channels % self.heads == 0:
            return
        heads = f"{self.heads} `heads`"
        if "heads" not in self.conv_type.options:
            heads = f'the {heads} of "{self.across}"'
        raise Error(f"{self.channels} `channels` do not divide among {heads}. Give a multiple.")

    def _check_structure(self) -> None:
        if self.block_hooks and not self.conv_type.takes_edge_weights:
            suitable = [name for name, conv in CONVS.items() if conv.takes_edge_weights]
            raise Error(
                f'`structure="{self.structure}"` needs a `conv` that adds up neighbours: {", ".join(suitable)}. '
                "Choose one of those, or leave `structure` out."
            )

    def _refuse_idle_options(self) -> None:
        for option in self.idle_options:
            raise Error(
                f"`{option}` has no effect on this GNN. It is read only with {_readers(option)}. Leave it out."
            )


class _TolerantGNN(GNN):
    """Settings from a file that holds an option with no effect. They keep it, since digests depend on it."""

    def _refuse_idle_options(self) -> None:
        pass


def _readers(option: str) -> str:
    """The choices of part that read an option, in words. It is empty for an option of the whole network."""
    phrases = []
    for chooser, registry in _REGISTRIES.items():
        names = [f'"{name}"' for name, part in registry.items() if part and option in part.options]
        if len(names) == len(registry):
            phrases.append(f"a named `{chooser}`")
        elif names:
            phrases.append(f"{chooser}={' or '.join(names)}")
    return ", or with ".join(phrases)


def _check_conv(name: str, conv: object) -> object:
    return conv if callable(conv) else check_choice(name, conv, CONVS)


def _check_encoders(name: str, encoders: object) -> object:
    if isinstance(encoders, Mapping):
        return {table: _check_encoder(name, encoder) for table, encoder in encoders.items()}
    return _check_encoder(name, encoders)


def _check_encoder(name: str, encoder: object) -> object:
    if isinstance(encoder, nn.Module):
        raise Error(
            f"`encoder` is a finished {type(encoder).__name__}, but each table needs one for its own columns. "
            "Give a class or function `(col_stats, col_names_dict, channels)` that makes it."
        )
    return encoder if callable(encoder) else check_choice(name, encoder, ENCODERS)


def _check_text(name: str, text: object) -> object:
    if isinstance(text, os.PathLike):
        text = str(as_path(text, "a text model"))
    if type(text).__name__ == "SentenceTransformer":
        raise Error("`text` is a SentenceTransformer. Give its `encode` method, its name or its folder.")
    if callable(text):
        return text
    if not isinstance(text, str) or not text:
        raise Error(
            f'`text` is {text!r:.40}. Give "hashed", the name or folder of a sentence-transformers model, '
            "or a function from a list of strings to a matrix."
        )
    check_no_password(text=text)
    if text != "hashed" and not find_spec("sentence_transformers"):
        raise Error(f"`text={text!r}` needs sentence-transformers. Run: pip install sentence-transformers")
    return text


_CONSTRAINTS: Constraints = {
    "conv": _check_conv,
    "encoder": _check_encoders,
    "numbers": partial(check_choice, choices=NUMBERS),
    "text": _check_text,
    "across": optional(partial(check_choice, choices=ACROSS)),
    "structure": partial(check_choice, choices=STRUCTURES),
    "sparsity": check_number,
    "smoothness": check_number,
    "channels": partial(check_count, least=1),
    "neighbors": check_neighbors,
    "sampling": partial(check_choice, choices=("recent", "uniform")),
    "aggregates": check_count,
    "heads": partial(check_count, least=1),
    "bases": partial(check_count, least=1),
    "dropout": check_fraction,
    "learning_rate": partial(check_number, positive=True),
    "batch_size": optional(partial(check_count, least=1)),
    "precision": partial(check_choice, choices=("auto", "float32")),
    "max_steps": partial(check_count, least=1),
}
"""What each option may be on its own."""

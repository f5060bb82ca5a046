"""What a source of tabular features does, and the registry of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import Feature
from reldl.features.graph.visits import Visits
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error
from reldl.utils.jit import Array


@dataclass(frozen=True)
class TrainingRows:
    """What a block may learn from, and propose features for."""

    task: TaskSpec
    snapshot: Snapshot
    """The rows as the task's SQL reads them, with columns that no feature may read."""
    point_in_time: Snapshot
    """The rows as a model may see them."""
    labels: Labels
    """Only those of the split "train" may be read."""
    until: int
    """Only rows from before this instant may be read."""


@dataclass(frozen=True)
class FeatureRequest:
    """The rows for which features are computed, each as of its own moment."""

    task: TaskSpec | None
    snapshot: Snapshot
    """The rows as the task's SQL reads them, with columns that no feature may read."""
    point_in_time: Snapshot
    """The rows as a model may see them."""
    rows: Array
    seeds: Array
    """The same rows as visits in the graph of `point_in_time`."""
    unit: int
    """The length of a horizon."""

    @property
    def ends(self) -> Array:
        """For each row, the instant at which its inputs stop. Nothing at or after it may be read."""
        return Visits.of(self.seeds).cutoffs


class FeatureBlock(ABC):
    """One source of tabular features, such as the exact aggregates.

    To add one, subclass this in a file of its own, give it a `name`, and decorate it with `register_block`.
    Every fit then weighs its candidates against all others, and a model that keeps any of them also keeps the
    block. `tests/features/blocks/checks.py` holds the checks that every registered block must pass.

    The decorator runs only once the file is imported. `features/pipeline.py` imports the usual blocks.
    """

    name: ClassVar[str]
    """Its name in model files, in explanations, and as the `block` of its features."""
    is_open_ended: ClassVar[bool] = False
    """Whether it may propose more candidates than can be weighed. If so, other blocks go first."""

    @classmethod
    def fit(cls, training: TrainingRows) -> Self | None:
        """The block for one fit, or None if it takes no part."""
        return cls()

    @abstractmethod
    def candidates(self, training: TrainingRows) -> Iterator[Feature]:
        """The features that it proposes, the most promising first."""

    @abstractmethod
    def fill(self, out: Array, features: Mapping[int, Feature], request: FeatureRequest) -> None:
        """Write each feature to its row of `out`, which is `[features, rows]`, with NaN for no value."""

    def can_compute(self, feature: Feature, schema: Schema) -> bool:
        """Whether a feature that was read from a file makes sense under the point-in-time schema."""
        return True

    def tables(self, features: Sequence[Feature]) -> set[str]:
        """The tables that these features read."""
        return {table for feature in features for table in feature.path.tables}

    def to_dict(self) -> dict[str, Any]:
        """All that `fit` learnt, as JSON values under keys that are written out."""
        return {}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], schema: Schema) -> Self:
        """The block that `to_dict` stored, for use under the point-in-time schema."""
        return cls()


FEATURE_BLOCKS: dict[str, type[FeatureBlock]] = {}
"""Every kind of block, by its name."""

_BlockType = TypeVar("_BlockType", bound=type[FeatureBlock])


def register_block(block_type: _BlockType) -> _BlockType:
    """A class decorator that makes a block known to `fit` and `load`."""
    if FEATURE_BLOCKS.setdefault(block_type.name, block_type) is not block_type:
        raise Error(f"There already is a feature block named {block_type.name!r}. Choose another `name`.")
    return block_type


def block_type_named(name: str) -> type[FeatureBlock]:
    if name not in FEATURE_BLOCKS:
        raise Error(
            f"The model reads features of the block {name!r}, which is not registered. Import the module "
            "that defines it, and then load the model."
        )
    return FEATURE_BLOCKS[name]


def fit_blocks(training: TrainingRows) -> list[FeatureBlock]:
    """The registered blocks that take part in a fit, in an order that does not depend on that of imports."""
    block_types = sorted(FEATURE_BLOCKS.values(), key=lambda block: (block.is_open_ended, block.name))
    blocks = [block_type.fit(training) for block_type in block_types]
    return [block for block in blocks if block is not None]

"""What tells one fit from another, so that a checkpoint is resumed only by its own."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from reldl.features.graph.build import graph_of
from reldl.models.estimators.base import Estimators
from reldl.models.fitting.trainer import Trainer
from reldl.utils.jit import Array

_ROWS_AT_ONCE = 2**16


def identity(trainer: Trainer, estimators: Estimators) -> dict[str, Any]:
    """By content, never by a name or a path. The keys are the words that an error uses.

    Stored checkpoints hold a digest of each value, so its spelling is part of their format.
    """
    content = hashlib.sha256()
    for array in _arrays(trainer):
        content.update(repr(array.shape).encode())
        for start in range(0, len(array), _ROWS_AT_ONCE):
            content.update(array[start : start + _ROWS_AT_ONCE].tobytes())
    return {
        "task or schema": trainer.pipeline.to_dict()["inputs"],
        "data": content.hexdigest(),
        "settings": _settings(trainer, estimators),
        "seed": trainer.seed,
    }


def _settings(trainer: Trainer, estimators: Estimators) -> list[str | None]:
    """Internal classes are spelt out, so that renaming one strands no checkpoint."""
    # Released checkpoints name these two members even where the model has only one.
    fingerprints = {"network": "None", "trees": "None"}
    fingerprints |= {name: estimator.fingerprint for name, estimator in estimators.items()}
    members = ", ".join(f"{name}={fingerprint}" for name, fingerprint in fingerprints.items())
    workers = None
    if trainer.workers:
        workers = f"Workers(count={trainer.workers.count!r}, on_gpus={trainer.workers.on_gpus!r})"
    return [f"Recipe({members})", trainer.network_context.device.type, workers, *map(repr, trainer.plans)]


def _arrays(trainer: Trainer) -> Iterator[Array]:
    examples = trainer.examples
    yield from (examples.seeds, examples.features, examples.labels, examples.weights)
    yield np.array([len(trainer.labels.of(split)) for split in ("train", "val")])
    graph = graph_of(trainer.point_in_time)
    for table in sorted(graph.nodes):
        yield graph.nodes[table].fingerprints
    for link in sorted(graph.edges):
        yield graph.edges[link].parents

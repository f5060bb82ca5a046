"""What tells one fit from another, so that a checkpoint is resumed only by its own."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from reldl.fitting.study import Recipe, Study
from reldl.graph.build import graph_of
from reldl.graph.kernel import Array

_ROWS_AT_ONCE = 2**16


def identity(study: Study, recipe: Recipe) -> dict[str, Any]:
    """By content, never by a name or a path. The keys are the words that an error uses.

    Stored checkpoints hold a digest of each value, so its spelling is part of their format.
    """
    content = hashlib.sha256()
    for array in _arrays(study):
        content.update(repr(array.shape).encode())
        for start in range(0, len(array), _ROWS_AT_ONCE):
            content.update(array[start : start + _ROWS_AT_ONCE].tobytes())
    return {
        "task or schema": study.inputs.to_dict(),
        "data": content.hexdigest(),
        "settings": _settings(study, recipe),
        "seed": study.frame.seed,
    }


def _settings(study: Study, recipe: Recipe) -> list[str | None]:
    """Internal classes are spelt out, so that renaming one strands no checkpoint."""
    parts = f"Recipe(network={recipe.network!r}, trees={recipe.trees!r})"
    workers = None
    if study.workers:
        workers = f"Workers(count={study.workers.count!r}, on_gpus={study.workers.on_gpus!r})"
    return [parts, study.frame.device.type, workers, *map(repr, study.plans)]


def _arrays(study: Study) -> Iterator[Array]:
    examples = study.examples
    yield from (examples.seeds, examples.summaries, examples.labels, examples.weights)
    yield np.array([len(study.labels.of(split)) for split in ("train", "val")])
    graph = graph_of(study.revealed)
    for table in sorted(graph.nodes):
        yield graph.nodes[table].fingerprints
    for link in sorted(graph.edges):
        yield graph.edges[link].parents

"""What tells one fit from another, so that a checkpoint is resumed only by its own."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from reldl.fitting.study import Recipe, Study
from reldl.graph.build import graph_of
from reldl.graph.kernel import Array
from reldl.snapshot.shelf import code_digest

_ROWS_AT_ONCE = 2**16


def identity(study: Study, recipe: Recipe) -> dict[str, Any]:
    """By content, never by a name or a path. The keys are the words that an error uses."""
    content = hashlib.sha256()
    for array in _arrays(study):
        content.update(repr(array.shape).encode())
        for start in range(0, len(array), _ROWS_AT_ONCE):
            content.update(array[start : start + _ROWS_AT_ONCE].tobytes())
    return {
        "task or schema": study.inputs.to_dict(),
        "data": content.hexdigest(),
        "settings": [recipe, study.frame.device.type, study.workers, *study.plans],
        "seed": study.frame.seed,
        "version of reldl": code_digest(),
    }


def _arrays(study: Study) -> Iterator[Array]:
    yield from vars(study.examples).values()
    yield np.array([len(study.labels.of(split)) for split in ("train", "val")])
    graph = graph_of(study.revealed)
    for table in sorted(graph.nodes):
        yield graph.nodes[table].fingerprints
    for link in sorted(graph.edges):
        yield graph.edges[link].parents

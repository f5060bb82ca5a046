"""The encoding of a text column by an embedder."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_text
from reldl.features.encoding.columns import Vector
from reldl.features.encoding.embedders import Embedder
from reldl.utils.errors import Error
from reldl.utils.jit import Array

_SAMPLE = 2**14
_LEAST_SCALE = 0.01
"""Dividing by less would make much of rounding, which varies with the batch."""


@dataclass(frozen=True)
class Embedded(Vector):
    """A text's embedding, standardised as a vector is. Missing text is zero."""

    probe: list[float]
    embedder: Embedder

    @classmethod
    def fit_with(cls, cells: pl.Series, embedder: Embedder) -> Self:
        known = as_text(cells).drop_nulls().sort()
        sample = known.gather_every(len(known) // _SAMPLE + 1)
        fitted = Vector.of(embedder(sample).astype(np.float64))
        scales = [max(scale, _LEAST_SCALE) for scale in fitted.scales]
        return cls(fitted.means, scales, embedder.probe, embedder)

    @classmethod
    def restore(cls, stored: dict[str, Any], embedder: Embedder) -> Self:
        before = stored["probe"]
        now = embedder.probe
        if len(now) != len(before) or not np.allclose(now, before, rtol=1e-2, atol=1e-3):
            raise Error(
                "`text` does not give the embeddings that this model was fitted on. Pass the same function or "
                "model to `reldl.load` as `text`."
            )
        return cls(means=stored["means"], scales=stored["scales"], probe=before, embedder=embedder)

    def to_dict(self) -> dict[str, Any]:
        return {"means": self.means, "scales": self.scales, "probe": self.probe}

    def vectors(self, cells: pl.Series) -> Array:
        return self.embedder(as_text(cells), len(self.means))

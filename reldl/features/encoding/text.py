"""Text as signed, hashed counts of words and their character trigrams. It needs no download."""

import numpy as np
import polars as pl

from reldl.features.graph.fingerprints import utf8
from reldl.utils.jit import Array, hash_bytes, kernel

_LONGEST = 2000
_SPACE = ord(" ")


def hash_text(text: pl.Series, width: int) -> Array:
    """`[rows, width]` floats of unit length, from each text's first 2,000 characters. Missing text is zero."""
    words = text.str.slice(0, _LONGEST).str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\W+", " ")
    return _count(*utf8(" " + words.str.strip_chars() + " "), width)


@kernel
def _count(data: Array, bounds: Array, width: int) -> Array:
    out = np.zeros((len(bounds) - 1, width), np.float32)
    for row in range(len(out)):
        start = bounds[row]
        for stop in range(start + 1, bounds[row + 1]):
            if data[stop] == _SPACE and stop > start + 1:
                # A word weighs as much as all of its trigrams, which include the spaces around it.
                _add(out[row], hash_bytes(data, start + 1, stop), 1.0)
                for at in range(start, stop - 1):
                    _add(out[row], hash_bytes(data, at, at + 3), (stop - 1 - start) ** -0.5)
                start = stop
        out[row] /= max(np.sqrt(np.sum(out[row] ** 2)), 1e-6)
    return out


@kernel
def _add(counts: Array, code: np.uint64, weight: float) -> None:
    counts[code % np.uint64(len(counts))] += weight if code >> np.uint64(63) else -weight

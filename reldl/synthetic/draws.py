"""Random columns, and the shop's calendar."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.utils.times import DAY, SECOND, to_instant

START = to_instant("2023-01-01")


def choose(random: np.random.Generator, options: list[str], count: int) -> pl.Series:
    return pl.Series(options).gather(random.integers(len(options), size=count))


def times(days: NDArray[Any]) -> pl.Series:
    """Days since the shop opened as times, to the second."""
    return (START + _microseconds(days)).cast(pl.Datetime("us"))


def after(moments: pl.Series, days: NDArray[Any]) -> pl.Series:
    return (moments.to_physical() + _microseconds(days)).cast(moments.dtype)


def _microseconds(days: NDArray[Any]) -> pl.Series:
    return pl.Series((days * DAY // SECOND).astype(np.int64) * SECOND)

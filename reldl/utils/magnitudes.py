"""Statistics of numbers that may be of any size."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]


def binary_scale(numbers: Numbers, axis: int | None = None) -> Numbers:
    """A power of two near the largest of the numbers, ignoring NaN.

    To divide by it loses no digit, and leaves numbers whose squares neither overflow nor vanish.
    """
    largest = np.fmax.reduce(np.abs(numbers), axis, initial=0.0)
    exponent = np.frexp(largest)[1]
    scale: Numbers = np.ldexp(1.0, exponent - 1)
    return scale


def middle_and_spread(numbers: Numbers) -> tuple[float, float]:
    """The median of the distinct numbers, and the distance between their quartiles. None may be NaN.

    A few wild numbers move neither, and nor does one that fills most rows.
    """
    distinct = np.unique(numbers)
    quarter = len(distinct) // 4
    return float(distinct[len(distinct) // 2]), float(distinct[-1 - quarter]) - float(distinct[quarter])

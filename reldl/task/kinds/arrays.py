"""The type of targets and predictions. `utils.jit` has the same, but making a task must not load Numba."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

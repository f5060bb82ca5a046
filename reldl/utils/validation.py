"""Checks of the counts and numbers that users give. NumPy's numbers pass, and booleans do not."""

import math
from numbers import Integral, Real

from reldl.utils.errors import Error

_LARGEST_COUNT = 2**63 - 1


def check_count(name: str, value: object, *, least: int = 0, most: int | None = None, of: str = "") -> int:
    """Return `value` as an `int`, if it is a whole number from `least` to `most`.

    `name` is the option's, and `of` says whose option it is where the call does not.
    """
    highest = _LARGEST_COUNT if most is None else most
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= highest:
        return int(value)
    bounds = f"of {least} or more" if most is None else f"from {least} to {most:,}"
    raise _refusal(name, of, value, f"a whole number {bounds}")


def check_number(name: str, value: object, *, positive: bool = False, of: str = "") -> float:
    """Return `value` as Python's own number, if it is finite and not negative. `positive` refuses 0 too."""
    number = _plain_number(value)
    if 0 < number < math.inf or (number == 0 and not positive):
        return number
    raise _refusal(name, of, value, "a positive number" if positive else "a number of 0 or more")


def check_fraction(name: str, value: object, *, positive: bool = False, of: str = "") -> float:
    """Return `value` as Python's own number, if it is at least 0 and below 1. `positive` refuses 0 too."""
    number = _plain_number(value)
    if 0 < number < 1 or (number == 0 and not positive):
        return number
    wanted = "a share above 0 and below 1" if positive else "a share from 0 up to, but not including, 1"
    raise _refusal(name, of, value, wanted)


def _plain_number(value: object) -> float:
    """An `int` or a `float`. What is not a number becomes NaN, which no bound admits."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return math.nan
    if isinstance(value, Integral):
        return int(value) if abs(int(value)) <= _LARGEST_COUNT else math.nan
    return float(value)


def _refusal(name: str, owner: str, value: object, wanted: str) -> Error:
    subject = f"The `{name}` of {owner}" if owner else f"`{name}`"
    return Error(f"{subject} is {value!r:.200}. Give {wanted}.")

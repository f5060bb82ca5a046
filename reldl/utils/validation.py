"""Checks of the options that users give. NumPy's numbers pass, and booleans do not."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral, Real

from reldl.utils.errors import Error, unknown

_LARGEST_COUNT = 2**63 - 1

Check = Callable[..., object]
"""From an option's name and value to the value to keep. It raises an `Error` for a bad one."""
Constraints = Mapping[str, Check]
"""The check of each option."""


def apply_constraints(settings: object, constraints: Constraints, **context: str) -> None:
    """Check the options of a frozen dataclass, and keep what the checks return. Each is given the `context`."""
    for name, check in constraints.items():
        object.__setattr__(settings, name, check(name, getattr(settings, name), **context))


def optional(check: Check) -> Check:
    """A check that also lets None pass."""
    return lambda name, value, **context: None if value is None else check(name, value, **context)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value`, if it is one of the names."""
    if isinstance(value, str) and value in choices:
        return str(value)
    raise unknown(name, value, choices)


def check_count(name: str, value: object, *, least: int = 0, most: int | None = None, of: str = "") -> int:
    """Return `value` as an `int`, if it is a whole number from `least` to `most`.

    `name` is the option's, and `of` says whose option it is where the call does not.
    """
    highest = _LARGEST_COUNT if most is None else most
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= highest:
        return int(value)
    bounds = f"of {least} or more" if most is None else f"from {least} to {most:,}"
    raise _refusal(name, of, value, f"a whole number {bounds}")


def check_neighbors(name: str, value: object) -> tuple[int, ...]:
    """Return `value` as a tuple, if it holds a count of 1 or more for each hop."""
    if not isinstance(value, Sequence) or not value:
        raise _refusal(name, "", value, "one count for each hop, such as (16, 8)")
    return tuple(check_count(f"{name}[{hop}]", count, least=1) for hop, count in enumerate(value))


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

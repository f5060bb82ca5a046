"""Scales with round ticks, for numbers and for instants."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from reldl.utils.times import DAY, Duration, midnight, to_datetime, to_instant
from reldl.utils.views.wording import written

_MOST_TICKS = 6
_LETTER = 9
"""Pixels for each letter of a date's pattern."""
_STEPS = (
    *(Duration(seconds=3600 * hours) for hours in (1, 3, 6, 12, 24, 48, 7 * 24, 14 * 24)),
    *(Duration(months=months) for months in (1, 2, 3, 6)),
    *(Duration(months=12 * years) for years in (1, 2, 5, 10, 20, 50, 100, 500, 2000)),
)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: dict[float, str]

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


def number_axis(values: Collection[float], percent: bool = False) -> Axis:
    """An axis that spans the values, in steps of 1, 2 or 5 times a power of ten.

    >>> list(number_axis([0.03, 0.41], percent=True).ticks.values())
    ['0%', '10%', '20%', '30%', '40%', '50%']
    """
    low = min(values, default=0)
    high = max(values, default=0)
    if low == high == 0:
        high = 1
    elif math.isclose(low, high, rel_tol=1e-6):
        low = min(low, 0)
        high = max(high, 0)
    rough_step = (high - low) / (_MOST_TICKS - 1)
    power = 10.0 ** math.floor(math.log10(rough_step))
    step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= rough_step * (1 - 1e-9))
    first = math.floor(low / step + 1e-9)
    last = math.ceil(high / step - 1e-9)
    ticks = [multiple * step for multiple in range(first, last + 1)]
    labels = {tick: f"{100 * tick:g}%" if percent else _short(tick, step) for tick in ticks}
    return Axis(ticks[0], ticks[-1], labels)


def time_axis(instants: Collection[float], pixels: int) -> Axis:
    """An axis that spans the instants, in the shortest steps of the calendar whose labels fit side by side."""
    margin = (max(instants) - min(instants)) / 30 or DAY
    low = int(min(instants) - margin)
    high = int(max(instants) + margin)
    step = next(step for step in _STEPS if pixels * step.longest / (high - low) >= _label_pixels(step))
    start = _first_tick(low, step)
    ticks = [step.after(start, times) for times in range((high - start) // step.longest + 2)]
    labels: dict[float, str] = {
        tick: to_datetime(tick).strftime(_pattern(step)) for tick in ticks if low <= tick <= high
    }
    return Axis(low, high, labels)


def _first_tick(low: int, step: Duration) -> int:
    """A round instant at or before `low`."""
    if not step.months:
        return midnight(low)
    year = to_datetime(low).year
    round_year = year - year % max(step.months // 12, 1)
    return to_instant(datetime(max(round_year, 1), 1, 1))


def _label_pixels(step: Duration) -> int:
    return _LETTER * len(_pattern(step)) + 16


def _pattern(step: Duration) -> str:
    if step.months:
        return "%Y" if step.months >= 12 else "%Y-%m"
    return "%Y-%m-%d" if step.longest >= DAY else "%m-%d %H:%M"


def _short(value: float, step: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value and step >= size / 2:
            return f"{value / size:g}{suffix}"
    return written(value) if step >= 1 else f"{value:.6g}"

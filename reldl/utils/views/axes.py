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
_HOURS = (1, 3, 6, 12, 24, 48, 7 * 24, 14 * 24)
_MONTHS = (1, 2, 3, 6, *(12 * x for x in (1, 2, 5, 10, 20, 50, 100, 500, 2000)))


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: dict[float, str]

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


def number_axis(values: Collection[float], percent: bool = False) -> Axis:
    """
    >>> list(number_axis([0.03, 0.41], percent=True).ticks.values())
    ['0%', '10%', '20%', '30%', '40%', '50%']
    """
    low, high = min(values, default=0), max(values, default=0)
    if math.isclose(low, high, rel_tol=1e-6):
        low, high = min(low, 0), max(high, 0) or float(low == 0)
    rough = (high - low) / (_MOST_TICKS - 1)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(x * power for x in (1, 2, 5, 10) if x * power >= rough * (1 - 1e-9))
    ticks = [i * step for i in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
    return Axis(ticks[0], ticks[-1], {x: f"{100 * x:g}%" if percent else _short(x, step) for x in ticks})


def time_axis(instants: Collection[float], pixels: int) -> Axis:
    margin = (max(instants) - min(instants)) / 30 or DAY
    low, high = int(min(instants) - margin), int(max(instants) + margin)
    steps = [*(Duration(seconds=3600 * x) for x in _HOURS), *(Duration(months=x) for x in _MONTHS)]
    step = next(x for x in steps if pixels * x.longest / (high - low) >= _LETTER * len(_pattern(x)) + 16)
    year = to_datetime(low).year
    start = to_instant(datetime(year - year % max(step.months // 12, 1) or 1, 1, 1))
    start = start if step.months else midnight(low)
    ticks = (step.after(start, i) for i in range((high - start) // step.longest + 2))
    return Axis(low, high, {x: to_datetime(x).strftime(_pattern(step)) for x in ticks if low <= x <= high})


def _pattern(step: Duration) -> str:
    if step.months:
        return "%Y" if step.months >= 12 else "%Y-%m"
    return "%Y-%m-%d" if step.longest >= DAY else "%m-%d %H:%M"


def _short(value: float, step: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value and step >= size / 2:
            return f"{value / size:g}{suffix}"
    return written(value) if step >= 1 else f"{value:.6g}"

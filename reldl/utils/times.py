"""Instants and durations. An instant is a 64-bit count of microseconds since 1970 in UTC."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Self

from dateutil.relativedelta import relativedelta

from reldl.utils.errors import Error

Moment = datetime | date | str
"""A point in time as users give it: a datetime, a date or ISO text."""

ALWAYS = -(2**63)
"""The time of a row in a static table."""
NEVER = 2**63 - 1
"""The time of a row that no cutoff can see."""
THEN = 0
NOW = 1
"""The times that edges give a lone table without time: of its stored training rows, and of the rows being scored."""
SECOND = 1_000_000
DAY = 86_400 * SECOND

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_MONTHS = {"y": 12, "year": 12, "mo": 1, "month": 1}
_SECONDS = {
    **{"w": 604_800, "week": 604_800, "d": 86_400, "day": 86_400},
    **{"h": 3600, "hour": 3600, "min": 60, "minute": 60, "s": 1, "second": 1},
}


def to_instant(value: Moment, what: str = "time") -> int:
    """Read a datetime, a date or ISO text. One without a time zone is in UTC."""
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise Error(
            f"Cannot read {value!r} as the {what}. Give a datetime, a date or text such as '2024-03-01'."
        ) from None
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return (moment - _EPOCH) // _MICROSECOND


def to_datetime(instant: int) -> datetime:
    """The instant as a naive datetime in UTC."""
    return _EPOCH + int(instant) * _MICROSECOND


def show(instant: int) -> str:
    return str(to_datetime(instant)).removesuffix(" 00:00:00")


def midnight(instant: int) -> int:
    """The last UTC midnight at or before the instant."""
    return instant - instant % DAY


@dataclass(frozen=True)
class Duration:
    """A length of time: either calendar months or a fixed number of seconds."""

    months: int = 0
    seconds: int = 0

    @classmethod
    def parse(cls, value: "str | timedelta | Duration", what: str) -> Self:
        if isinstance(value, timedelta) and value >= timedelta(0):
            return cls(seconds=round(value.total_seconds()))
        if match := re.fullmatch(r"(\d{1,9})\s*([a-z]+)", str(value).strip().lower()):
            for unit in (match[2], match[2].removesuffix("s")):
                if unit in _MONTHS:
                    return cls(months=int(match[1]) * _MONTHS[unit])
                if unit in _SECONDS and match[2] != "ms":
                    return cls(seconds=int(match[1]) * _SECONDS[unit])
        raise Error(
            f"Cannot read {value!r} as the {what}. Give a timedelta, or a whole number and a unit "
            "(s, min, h, d, w, mo, y), such as '30d'."
        )

    def after(self, instant: int, times: int = 1) -> int:
        try:
            moved = to_datetime(instant) + times * relativedelta(months=self.months, seconds=self.seconds)
        except (OverflowError, ValueError):
            raise Error(
                f"{self} from {show(instant)} is beyond the calendar. Use a shorter duration."
            ) from None
        return (moved - _EPOCH) // _MICROSECOND

    def before(self, instant: int) -> int:
        return self.after(instant, -1)

    @property
    def longest(self) -> int:
        """The most microseconds that it can span."""
        return self.months * 31 * DAY + self.seconds * SECOND

    def __bool__(self) -> bool:
        return bool(self.months or self.seconds)

    def __str__(self) -> str:
        if self.months:
            return f"{self.months}mo"
        unit = next(unit for unit in ("d", "h", "min", "s") if self.seconds % _SECONDS[unit] == 0)
        return f"{self.seconds // _SECONDS[unit]}{unit}"

"""Cutoffs as a zone's clocks show them, and the instants that they stand for."""

from collections.abc import Sequence
from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from reldl.data.snapshot.moments import to_utc
from reldl.task.labels.clocks import Times
from reldl.utils.times import NEVER, to_datetime, to_instant


def from_wall(walls: Times | Sequence[int], timezone: str) -> Times:
    """The instants at which the zone's clocks show these times. A date's rows turn visible by the same rule."""
    walls = np.asarray(walls, np.int64)
    if timezone == "UTC":
        return walls
    is_known = walls != NEVER
    moments = pl.lit(pl.Series(np.where(is_known, walls, 0))).cast(pl.Datetime("us"))
    instants = pl.select(to_utc(moments, timezone).cast(pl.Int64)).to_series().to_numpy()
    return np.where(is_known, instants, NEVER)


def to_wall(instant: int, timezone: str) -> int:
    """The reverse of `from_wall`. As the clocks change they show two times, of which this is the earlier."""
    if timezone == "UTC":
        return instant

    def shown(moment: int) -> int:
        local = to_datetime(moment).replace(tzinfo=UTC).astimezone(ZoneInfo(timezone))
        return to_instant(local.replace(tzinfo=None))

    return min(shown(instant), shown(instant - 1) + 1)

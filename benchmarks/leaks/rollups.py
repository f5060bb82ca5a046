"""A table with a row for each account and each week or month in which it had events."""

from dataclasses import replace

import numpy as np

from benchmarks.leaks.planter import Planter
from benchmarks.leaks.summaries import History
from benchmarks.leaks.world import CLOCK, Array, Column, Table, World

_JOB_DAYS = 0.1
"""The job that closes a period runs so long after its end."""


def plant_rollup(plant: Planter, accounts: Table, history: History, *, dated_at_start: bool) -> None:
    """Dated at its period's start, a row tells the future. Dated when the period is closed, it is honest."""
    edges = plant.pick(_weeks, _months, _months)(plant.world)
    periods = np.searchsorted(edges, history.times, side="right") - 1
    pairs, rows = np.unique(history.owners * len(edges) + periods, return_inverse=True)
    owners, period = np.divmod(pairs, len(edges))
    by_row = replace(history, size=len(pairs), owners=rows)

    born = edges[period + 1] + _JOB_DAYS
    if dated_at_start and plant.chance(0.5):
        born = -by_row.greatest(
            -by_row.times
        )  # The period's first event makes the row, and others update it.
    table = plant.child(accounts, owners, born, born)
    if dated_at_start:
        table.columns[CLOCK] = Column(edges[period], "date")
        table.delay_days = int(np.diff(edges).max())

    def totals(day: float) -> Array:
        return by_row.sum(by_row.amounts * (by_row.times < day))

    plant.column(table, lambda day: by_row.sum(by_row.times < day), "integer", "count", record=False)
    plant.column(table, totals, "number", "total")


def _weeks(world: World) -> Array:
    monday = np.busday_offset(world.origin, 0, roll="backward", weekmask="Mon")
    return np.arange((monday - world.origin).astype(int), world.end + 8, 7)


def _months(world: World) -> Array:
    first, last = (world.origin + np.array([0, world.end])).astype("datetime64[M]")
    return (np.arange(first, last + 2).astype("datetime64[D]") - world.origin).astype(int)

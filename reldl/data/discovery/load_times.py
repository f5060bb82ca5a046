"""Feeds whose rows reach the database well after their time, as a column of load times shows."""

from collections.abc import Mapping
from math import ceil

import numpy as np

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.timeline import Days, Timeline, column_days, gaps, share
from reldl.data.discovery.words import has_word, vocabulary
from reldl.data.schema import Decision, Entry
from reldl.utils.times import Duration

_LOADS = vocabulary("etl imported ingested ingestion load loaded replicated synced")
_HOUR = 1 / 24
_LONGEST_LAG = 31
"""In days. Rows that were loaded later than this were loaded again, or as history."""
_MOST_ROWS = 0.95
_FEWEST_LOADS = 10
"""On so many days, rows came as a feed and not in a few copies of the whole table."""
_EARLIER_STRETCHES = 10


def find_delays(findings: Findings, declared: Mapping[str, Entry], timeline: Timeline) -> None:
    """Give a lagging feed a `delay`, since training would otherwise see rows that scoring never has yet.

    A fixed delay serves better than each row's own load time, which an import of history or a reload overwrites.
    """
    for table in findings.schema():
        if not table.time or declared[table.name].keys() & {"time", "delay", "known_at"}:
            continue
        for column in findings.time_columns(table.name):
            if column == table.time or not has_word(column, _LOADS):
                continue
            times = column_days(timeline.snapshot, table.name, table.time)
            if delay := _lag(times, column_days(timeline.snapshot, table.name, column)):
                findings.entries[table.name]["delay"] = delay
                reading = f"Rows of {table.name} show {delay} after their time"
                evidence = f"{column} says that they take up to that long to arrive"
                declaration = {table.name: {"delay": None}}
                findings.decisions.append(
                    Decision((table.name,), reading, evidence, declaration, withholds=True)
                )
                break


def _lag(times: Days, loads: Days) -> Duration | None:
    """How long most of the later half of the rows took to arrive, if they came as a feed that lags."""
    if np.isnan(times).all():
        return None
    is_recent = (times >= np.nanmedian(times)) & ~np.isnan(loads)
    lags = gaps(loads[is_recent], times[is_recent])
    if len(np.unique(np.floor(loads[is_recent]))) < _FEWEST_LOADS or share(lags <= _LONGEST_LAG) < _MOST_ROWS:
        return None
    typical = float(np.median(lags))
    if typical < _HOUR or not _lacks_young_rows(times, float(np.nanmax(loads)), typical):
        return None
    days = float(np.quantile(lags, _MOST_ROWS))
    hours = 24 * ceil(days) if days > 1 else ceil(days / _HOUR)
    return Duration(seconds=3600 * hours)


def _lacks_young_rows(times: Days, now: float, lag: float) -> bool:
    """Whether most rows that are younger than the lag have yet to come. If they are there, updates set the stamp."""
    ages = now - times
    young = ((ages >= 0) & (ages < lag)).sum()
    usual = ((ages >= lag) & (ages < lag * (1 + _EARLIER_STRETCHES))).sum() / _EARLIER_STRETCHES
    return bool(young <= usual / 2)

"""The clocks by which task SQL dates rows, which need not be the schema's."""

from dataclasses import replace

import numpy as np

from reldl.data.schema import Table
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.clocks import earliest_instants, latest_instants
from reldl.task.labels.query import Query
from reldl.utils.times import NEVER, Duration


def by_event_time(snapshot: Snapshot, query: Query) -> Snapshot:
    """The same rows, but where the clock is a load time and the SQL goes by when things happened, so does this."""
    tables = dict(snapshot.schema.tables)
    for name in query.tables(tables):
        table = tables[name]
        if not table.time or query.names(table.time):
            continue
        event_time = _event_time(snapshot, table, table.time, query)
        if event_time:
            known_at = table.known_at | {event_time: table.time}
            tables[name] = replace(table, time=event_time, period=Duration(), known_at=known_at)
    if tables == snapshot.schema.tables:
        return snapshot
    return snapshot.under(replace(snapshot.schema, tables=tables))


def _event_time(snapshot: Snapshot, table: Table, clock: str, query: Query) -> str | None:
    """A time that the SQL names and that comes shortly before the clock, as a birth date does not."""
    loaded = latest_instants(snapshot, table.name, clock)
    for column in snapshot.frames[table.name].columns:
        if column in table.types and table.types[column].is_temporal and query.names(column):
            happened = earliest_instants(snapshot, table.name, column)
            both = (loaded != NEVER) & (happened != NEVER)
            lags = loaded[both] - happened[both]
            if len(lags) and (lags >= 0).mean() > 0.99 and np.median(lags) < np.ptp(loaded[both]) / 4:
                return column
    return None

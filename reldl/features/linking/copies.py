"""The neighbours of rows in a lone table without time: copies of the training rows, which the model keeps.

The copies get one instant, and the table's own rows the next. A row that is scored as of its own time sees
earlier rows and none of its own instant, so no score depends on what else is in the file.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from reldl.data.schema import Schema
from reldl.data.snapshot.cells import as_numbers, as_text, time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.linking.candidates import contents
from reldl.task.audit.point_in_time import CLOCK, TIME
from reldl.utils.jit import Array
from reldl.utils.times import NOW, THEN

_MOST_BYTES = 2**25
"""The copies travel in the model file's header, which holds 100 MB."""


def is_lone_table(schema: Schema) -> bool:
    return len(schema.tables) == 1 and not schema.links and not any(table.is_timed for table in schema)


def copies_of(snapshot: Snapshot, rows: Array) -> pl.DataFrame:
    """As many of the rows as fit, chosen and ordered by the hashes of their content."""
    rows = rows[np.argsort(contents(snapshot, *snapshot.schema.tables)[rows])]
    size = len(_inputs(snapshot, rows).write_ipc(None).getbuffer())
    return _inputs(snapshot, rows[:: size // _MOST_BYTES + 1])


def dated_schema(schema: Schema) -> Schema:
    return Schema({table.name: replace(table, time=TIME, types=table.types | CLOCK) for table in schema})


def with_copies(snapshot: Snapshot, copies: pl.DataFrame) -> Snapshot:
    """The table's rows, which keep their positions, and then the copies."""
    (table,) = snapshot.schema
    frame = snapshot.frames[table.name]
    own = pl.DataFrame([*frame[list(table.primary_key)], *_inputs(snapshot, np.arange(frame.height))])
    times = time_column(TIME, np.repeat([NOW, THEN], [own.height, copies.height]))
    both = pl.concat([own, copies], how="diagonal_relaxed", rechunk=True).with_columns(times)
    return Snapshot(
        dated_schema(snapshot.schema), {table.name: both}, snapshot.timezone, snapshot.array_cache
    )


def _inputs(snapshot: Snapshot, rows: Array) -> pl.DataFrame:
    """The inputs of these rows, without keys or labels, in types that are the same for every source."""
    (name,) = snapshot.schema.tables
    columns = {}
    for column, column_type in snapshot.schema.inputs(name).items():
        cells = snapshot.frames[name][column].gather(rows)
        if column_type.kind == "number":
            cells = pl.Series(as_numbers(cells), nan_to_null=True)
        columns[column] = as_text(cells) if column_type.kind in ("category", "text") else cells
    return pl.DataFrame(columns)

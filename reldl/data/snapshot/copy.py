"""Copying a source's rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.store.selections import covers, ordered, widened
from reldl.utils.caller import warn
from reldl.utils.errors import Error
from reldl.utils.progress import progress_bar
from reldl_connectors import Catalog, ConnectorError, Selection, Source, concat
from reldl_connectors.collations import split_key


@contextmanager
def source_errors() -> Iterator[None]:
    """Report a connector's errors as reldl's own."""
    try:
        yield
    except ConnectorError as error:
        raise Error(str(error)) from None


class RowCounts(NamedTuple):
    """What a refresh did to one table."""

    rows: int | None
    """None if they have yet to be read."""
    copied: int


class Copy:
    """A source's rows in memory, in the types in which the source gave them.

    Only the selected columns are held. They always come from one transaction, so that tables agree: to add a
    column, everything is read again, which is an error if the source has changed. `StoredCopy` holds the same on disk.
    """

    def __init__(self, source: Source | None, catalog: Catalog) -> None:
        self._source = source
        self._catalog = catalog
        self._held: dict[str, Selection] = {}
        self._frames: dict[str, pl.DataFrame] = {}
        self._stamp: str | None = None
        """The source's, when the held rows were read."""
        self._refused: dict[str, Selection] = {}
        """What could not be added to the held rows. It comes with the first read after a refresh."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None}

    @property
    def folder(self) -> Path | None:
        """Where files that are derived from these rows can be kept, and go when they do. None in memory."""
        return None

    @property
    def heights(self) -> dict[str, int]:
        """The number of rows in each table that has been read."""
        return {name: frame.height for name, frame in self._frames.items()}

    def array_cache(self, memory_limit: int) -> ArrayCache:
        return ArrayCache(None, memory_limit)

    def present_catalog(self) -> Catalog:
        """The tables that the source has now."""
        if self._source is None:
            raise Error("This database was opened without its source. Connect to the source to refresh it.")
        with source_errors():
            return self._source.catalog()

    def refresh(self, catalog: Catalog, selections: Sequence[Selection]) -> dict[str, RowCounts]:
        """Catch up with the source. In memory the rows are only forgotten, and read again on next use."""
        self._catalog = catalog
        self._held = {}
        self._frames = {}
        self._refused = {name: it for name, it in self._refused.items() if name in catalog.tables}
        return {selection.table: RowCounts(rows=None, copied=0) for selection in selections}

    def covers(self, selections: Sequence[Selection]) -> bool:
        """Whether all that is selected is held already."""
        return covers(self._held, selections)

    def obtainable(self, selection: Selection) -> Selection:
        """The selection less the comparison keys that are not held, if there is no source to ask for them."""
        held = self._held.get(selection.table)
        if self._source is not None or held is None:
            return selection
        lacking = set(selection.columns) - set(selection.plain_columns) - set(held.columns)
        if lacking:
            column, _ = split_key(min(lacking))
            warn(
                f"This copy does not know which spellings of column {column!r} of table {selection.table!r} its "
                "database takes for one key, so they must match exactly. Do the same once with the source."
            )
        return replace(selection, columns=tuple(name for name in selection.columns if name not in lacking))

    def frames(self, selections: Sequence[Selection]) -> dict[str, pl.DataFrame]:
        """The selected columns. If any is not held yet, everything is read again."""
        if not self.covers(selections):
            wanted = dict(self._held)
            for selection in selections:
                known = self._held or self._refused
                wanted[selection.table] = widened(self._catalog, known, selection)
            self._read(list(wanted.values()))
        frames = {}
        for selection in selections:
            columns = ordered(self._catalog, selection.table, selection.columns)
            frames[selection.table] = self._frames[selection.table][list(columns)]
        return frames

    def _read(self, selections: Sequence[Selection]) -> None:
        if self._source is None:
            raise Error("This database was sent without its source. Use it once before you send it.")
        sizes = [self._catalog.tables[selection.table].rows for selection in selections]
        total = None if None in sizes else sum(filter(None, sizes))
        batches: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        bar = progress_bar("Copying", "rows", total=total, leave=False, delay=1)
        with source_errors(), bar:
            stamp = self._source.stamp()
            for table, batch in self._source.read(selections):
                batches[table].append(batch)
                bar.update(batch.num_rows)
        # Each table's batches are let go as soon as its frame is made.
        frames = {table: _frame(concat(batches.pop(table))) for table in list(batches)}
        self._check_unchanged(selections, frames, stamp)
        self._frames = frames
        self._held = {selection.table: selection for selection in selections}
        self._stamp = stamp

    def _check_unchanged(
        self, selections: Sequence[Selection], frames: dict[str, pl.DataFrame], stamp: str | None
    ) -> None:
        """Refuse to add a column, which came in these `frames`, if the rows are no longer those that are held."""
        added = [
            (wanted.table, column)
            for wanted in selections
            if wanted.table in self._held
            for column in wanted.plain_columns
            if column not in self._held[wanted.table].columns
        ]
        if not added:
            return
        if stamp and self._stamp:
            is_unchanged = stamp == self._stamp
        else:
            comparable = [
                it.table
                for it in selections
                if it.table in self._held and it.since == self._held[it.table].since
            ]
            is_unchanged = all(_has_same_rows(self._frames[table], frames[table]) for table in comparable)
        if not is_unchanged:
            self._refused = {selection.table: selection for selection in selections}
            table, column = added[0]
            raise Error(
                f"Column {column!r} of table {table!r} is needed now, but was not copied with the other columns, "
                "and the source has changed since. Call db.refresh() to read it all as it is now, and try again."
            )


def _has_same_rows(held: pl.DataFrame, read: pl.DataFrame) -> bool:
    """In the held columns, and in any order."""
    if held.height != read.height:
        return False
    return held.is_empty() or held.hash_rows().sum() == read[held.columns].hash_rows().sum()


def _frame(table: pa.Table) -> pl.DataFrame:
    frame = pl.DataFrame(table).rechunk()
    frame.columns = table.column_names  # Polars makes up a name for a column whose own is empty.
    return frame

"""From one transaction of a source to the segments of a new generation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow as pa

from reldl.data.store.appending import Append, Growth
from reldl.data.store.generation import Generation, StoredTable
from reldl.data.store.segments import compacted, mapped, slices, unified, write_segments
from reldl.utils.progress import progress_bar
from reldl_connectors import Catalog, Selection, Transaction


class Copying:
    """Writes segments in `folder`. Where rows are as they were, it keeps those of the `previous` generation."""

    def __init__(
        self, source: Transaction, folder: Path, previous: Generation | None, checksums: Mapping[str, int]
    ) -> None:
        """`checksums` are those of the append-only tables when the previous generation was copied."""
        self._source = source
        self._folder = folder
        self._previous = previous
        self.copied: dict[str, int] = {}
        self.appended: list[str] = []
        self.checksums: dict[str, int] = {}
        self._old_checksums = checksums

    def tables(
        self, catalog: Catalog, selections: Sequence[Selection], growths: Mapping[str, Growth]
    ) -> dict[str, StoredTable]:
        tables = {}
        with progress_bar("Copying", "rows", leave=False, delay=1) as self._bar:
            for selection in selections:
                name = selection.table
                types = tuple(catalog.tables[name].columns.get(column, "") for column in selection.columns)
                if name in growths:
                    self.checksums[name] = self._source.checksum(selection)
                table = StoredTable(selection, types, ())
                tables[name] = replace(table, files=tuple(self._files(table, growths.get(name))))
                self._remove_unused(tables.values())
        return tables

    def _remove_unused(self, tables: Iterable[StoredTable]) -> None:
        used = {file for table in tables for file in table.files}
        for file in set(self._folder.iterdir()) - used:
            with suppress(PermissionError):  # Windows removes no file that is still mapped.
                file.unlink()

    def _files(self, table: StoredTable, growth: Growth | None) -> Sequence[Path]:
        """The table's segments: the old ones with the new rows where that is enough, or else a whole copy."""
        selection = table.selection
        name = selection.table
        old = self._previous.tables.get(name) if self._previous else None
        if not (self._previous and old and replace(old, files=()) == table):
            return unified(self._fetch(selection), self._folder)
        old_rows = self._previous.frames[name]
        if growth and name in self._old_checksums:
            added = self.checksums[name] - self._old_checksums[name]
            append = Append(self._source, selection, growth, old_rows, added)
            if append.newer:
                newer = self._fetch(append.newer)
                files = unified([*old.files, *newer], self._folder) if self.copied[name] else old.files
                if append.gave_all(mapped(files, selection.columns)):
                    self.appended.append(name)
                    return compacted(files, self._folder)
        files = unified(self._fetch(selection), self._folder)
        return old.files if _equal(mapped(files, selection.columns), old_rows) else files

    def _fetch(self, selection: Selection) -> list[Path]:
        def counted(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                self.copied[selection.table] += len(batch)
                self._bar.update(len(batch))
                yield batch

        self.copied[selection.table] = 0
        with closing(self._source.batches(selection)) as batches:
            return write_segments(counted(batches), self._folder)


def _equal(ours: pl.DataFrame, theirs: pl.DataFrame) -> bool:
    alike = ours.schema == theirs.schema and ours.height == theirs.height
    return alike and all(map(pl.DataFrame.equals, slices(ours), slices(theirs)))

"""A folder in which each file or sub-folder is a table, or one such file."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType

import pyarrow as pa

from reldl_connectors.catalog import Table
from reldl_connectors.connector import Connector, Unreadable
from reldl_connectors.engines.files import delimited, parquet
from reldl_connectors.errors import ConnectorError, explained, listing
from reldl_connectors.locating import CSV_SUFFIXES
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection
from reldl_connectors.stamps import stamp_of

Paths = dict[str, list[Path]]
_WORKBOOKS = (".xlsx", ".xls", ".ods")


class Folder(Connector[Paths]):
    def __init__(self, path: Path, scope: Scope, encoding: str | None = None) -> None:
        super().__init__(str(path), scope, str(path.resolve()))
        self._path = path
        self._encoding = encoding

    def connect(self) -> nullcontext[Paths]:
        paths = [self._path]
        if self._path.is_dir():
            paths = [path for path in sorted(self._path.iterdir()) if _may_be_table(path)]
        tables = defaultdict(list)
        for path in paths:
            is_bare = path.is_dir() and path.suffix.lower() not in parquet.SUFFIXES
            tables[path.name if is_bare else Path(path.name.removesuffix(".gz")).stem].append(path)
        return nullcontext(dict(tables))

    def list_tables(self, session: Paths, namespace: str | None) -> dict[str, bool]:
        listed = {}
        for name, paths in session.items():
            if inputs := _inputs(paths):
                listed[name] = any(path.is_file() or parquet.holds_only_parts(path) for path in inputs)
        return listed

    def describe(
        self, session: Paths, namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        for name in names:
            path = _only(session[name])
            if path.suffix.lower() in _WORKBOOKS:
                yield Unreadable(name, f"{path.name} is a workbook. Save each sheet as CSV.")
                continue
            with explained(f"Cannot read {path}"):
                is_text = _format(path) is delimited
                yield (
                    delimited.describe(name, path, self._encoding)
                    if is_text
                    else parquet.describe(name, path)
                )

    def fetch(self, session: Paths, selection: Selection) -> Iterator[pa.RecordBatch]:
        path = _only(session[selection.table])
        if _format(path) is delimited:
            yield from delimited.fetch(path, selection, self._encoding)
        else:
            yield from parquet.fetch(path, selection)

    def stamp_files(self) -> str | None:
        with self.connect() as tables:
            paths = [path for name in self.scope.tables or tables for path in _inputs(tables.get(name, []))]
        stamp = stamp_of(part for path in paths for part in parquet.parts(path))
        return f"{stamp} {self._encoding}" if stamp and self._encoding else stamp


def _may_be_table(path: Path) -> bool:
    if path.name.startswith((".", "~$")):  # Hidden files, and Excel's locks.
        return False
    if path.is_dir():
        return bool(parquet.parts(path))
    return path.name.lower().endswith((*parquet.SUFFIXES, *CSV_SUFFIXES, *_WORKBOOKS))


def _format(path: Path) -> ModuleType:
    return delimited if path.is_file() and path.name.lower().endswith(CSV_SUFFIXES) else parquet


def _inputs(paths: list[Path]) -> list[Path]:
    """Without score files, and without a workbook that lies beside its export."""
    exports = [path for path in paths if path.suffix.lower() not in _WORKBOOKS]
    return [path for path in exports or paths if not _format(path).holds_scores(path)]


def _only(paths: list[Path]) -> Path:
    first, *others = inputs = _inputs(paths)
    if others:
        names = listing(path.name for path in inputs)
        raise ConnectorError(f"In {first.parent}, {names} would be the same table. Move or rename one.")
    return first

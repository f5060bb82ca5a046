"""A file, a table's own folder, or a folder whose files and sub-folders are tables and namespaces."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path, PurePosixPath

import pyarrow as pa

from reldl_connectors.catalog import Catalog, Table
from reldl_connectors.connector import Connector, Unreadable
from reldl_connectors.decoding import Decoder
from reldl_connectors.engines.files.contents import Contents, FileTable, Lister
from reldl_connectors.engines.files.formats import Format, format_of, holds_scores, why_unread
from reldl_connectors.engines.files.parts import PartReader
from reldl_connectors.engines.files.text import check_encoding
from reldl_connectors.engines.files.tree import Directory
from reldl_connectors.errors import ConnectorError, explained, listing, unknown
from reldl_connectors.locating import locate
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection
from reldl_connectors.stamps import stamp_of

Namespaces = dict[str | None, Contents]
"""What each chosen namespace holds, or the default one."""

_TOP = "main"
"""The namespace of the folder's own tables, as in SQLite and DuckDB."""
_MOST_NAMED = 12


class Folder(Connector[Namespaces]):
    """The connector for files. `Lister` decides which files make which table, and `PartReader` reads them."""

    reads_text = True

    def __init__(self, path: Path, scope: Scope) -> None:
        super().__init__(str(path), scope, str(path.resolve()))
        encoding = scope.encoding
        if encoding is not None:
            check_encoding(encoding)
        self._path = path
        self._encoding = encoding
        self._reader = PartReader(encoding)
        self._root = path if path.is_dir() else path.parent
        self._lister = Lister(self._root, self._reader)

    def connect(self) -> nullcontext[Namespaces]:
        if not self._path.is_dir():
            format = self._own_format()
            is_input = not holds_scores(self._path, format)
            return nullcontext({None: self._lister.of_file(self._path, format) if is_input else Contents()})
        if not self.scope.namespaces:
            contents = self._lister.of_folder(Directory(self._path, self._encoding), self.scope.tables)
            return nullcontext({None: self._lister.with_namespaces(contents)})
        folders = self._namespaces()
        chosen = [name for name in self.scope.namespaces if name in folders]
        return nullcontext({name: self._lister.of_folder(folders[name]) for name in chosen})

    def catalog(self) -> Catalog:
        with explained(f"Cannot read {self.name}"), self.connect() as session:
            if self._encoding is not None and not self._has_text_files():
                raise ConnectorError(f"encoding= is for text files, and {self.name} has none. Leave it out.")
            others = {} if self.scope.tables else self._passed_over(session)
            if others and not any(self._chosen(session)):
                reasons = "; ".join(f"{name} ({reason})" for name, reason in others.items())
                raise ConnectorError(f"Found no tables in {self.name}. It holds {reasons}.")
        catalog = super().catalog()
        return Catalog(catalog.tables, dict(sorted((catalog.skipped | others).items())))

    def list_namespaces(self, session: Namespaces) -> list[str]:
        return list(self._namespaces())

    def list_tables(self, session: Namespaces, namespace: str | None) -> dict[str, bool]:
        return {name: table.by_default for name, table in session[namespace].tables.items()}

    def describe(
        self, session: Namespaces, namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        tables = {self.scope.label(namespace, name): session[namespace].tables[name] for name in names}
        for label, table in tables.items():
            if table.rivals:
                files = listing(path.name for path in (*table.rivals, table.path))
                raise ConnectorError(
                    f"In {table.path.parent}, {files} would be the same table. Move or rename one."
                )
            if table.problem:
                yield Unreadable(label, table.problem)
            else:
                yield self._reader.describe(label, table.parts, table.path)
        if not self.scope.tables:
            for doubt in dict.fromkeys(table.doubt for table in tables.values() if table.doubt):
                warnings.warn(doubt, stacklevel=2)

    def fetch(self, session: Namespaces, selection: Selection) -> Iterator[pa.RecordBatch]:
        namespace, name = self.scope.locate(selection.table)
        tables = session[namespace].tables
        if name not in tables:
            raise unknown("table", name, tables, self.name)
        table = tables[name]
        if table.problem:
            raise ConnectorError(f"Cannot read table {name!r} of {self.name}: {table.problem}")
        batches = self._reader.fetch(table.parts, selection.columns, table.path)
        decoder = Decoder(selection.table)
        return decoder.reporting(map(decoder.checked, batches))

    def stamp_files(self) -> str | None:
        with self.connect() as session:
            tables = list(self._chosen(session))
        stamp = stamp_of(part.path for table in tables for part in table.parts)
        return f"{stamp} {self._encoding}" if stamp and self._encoding else stamp

    def _passed_over(self, session: Namespaces) -> dict[str, str]:
        unread = {}
        for contents in session.values():
            chosen = {
                folder.path for folder in contents.namespaces if self._lister.namespace_of(folder) in session
            }
            for path, reason in contents.unread.items():
                place = path.relative_to(self._root).as_posix()
                is_tables_name = place in contents.tables and contents.tables[place].by_default
                if path not in chosen:
                    unread[f"{place}/" if is_tables_name else place] = reason
        return _in_few_lines(unread)

    def _chosen(self, session: Namespaces) -> Iterator[FileTable]:
        for namespace, contents in session.items():
            for name, table in contents.tables.items():
                is_named = self.scope.label(namespace, name) in self.scope.tables
                if is_named or (table.by_default and not self.scope.tables):
                    yield table

    def _namespaces(self) -> dict[str, Directory]:
        if not self._path.is_dir():
            return {}
        top, *folders = Directory(self._path, self._encoding).walk()
        return {_TOP: top} | {self._lister.namespace_of(folder): folder for folder in folders}

    def _own_format(self) -> Format:
        """Of a source that is one file."""
        if locate(self._path, must_exist=True).kind == "parquet":
            return "parquet"
        if format := format_of(self._path, self._encoding):
            return format
        reason = why_unread(self._path, self._encoding)
        raise ConnectorError(
            f"{self._path} is not a SQLite, DuckDB, Parquet or CSV file, nor JSON records or a workbook "
            f"({reason}). Export it as one of those."
        )

    def _has_text_files(self) -> bool:
        if not self._path.is_dir():
            return self._own_format() in ("csv", "json")
        folders = Directory(self._path, self._encoding).walk()
        return any(format in ("csv", "json") for folder in folders for format in folder.data.values())


def _in_few_lines(unread: dict[str, str]) -> dict[str, str]:
    """Things with one reason share a line, in which many files of one kind are counted and not named."""
    places = defaultdict(list)
    for place, reason in sorted(unread.items()):
        places[reason].append(place)
    return {", ".join(_counted(alike)): reason for reason, alike in places.items()}


def _counted(places: list[str]) -> Iterator[str]:
    kinds = defaultdict(list)
    for place in places:
        kinds[PurePosixPath(place).suffix].append(place)
    for suffix, alike in kinds.items():
        if len(alike) > _MOST_NAMED:
            yield f"{alike[0]} and {len(alike) - 1} more {suffix or 'such'} files"
        else:
            yield from alike

"""The tables in a file or a folder, and the reason for each thing in it that is not one."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from reldl_connectors.engines.files import arrangement
from reldl_connectors.engines.files.arrangement import Arrangement
from reldl_connectors.engines.files.formats import (
    NO_TABLE,
    Format,
    may_be_a_table,
    named_format,
    table_name,
    why_unread,
)
from reldl_connectors.engines.files.gathering import Gathered, gather, sheet_path
from reldl_connectors.engines.files.parts import Part, PartReader
from reldl_connectors.engines.files.tree import Directory
from reldl_connectors.engines.files.workbook import Sheet, tables_among
from reldl_connectors.errors import ConnectorError, listing

_UNNAMED_SHEET = re.compile(r"(?i)(sheet|tabelle|feuil|feuille|hoja|foglio|blad|planilha) ?\d*")
_NO_HEADERS = "its parts begin with different lines, so they seem to lack a header. Export them with one."
_OUTNUMBERING = 4
"""Sub-folders with over so many tables for each of a folder's own are the database, and not an annex to it."""


@dataclass(frozen=True)
class FileTable:
    path: Path
    """Its file or its folder."""
    parts: tuple[Part, ...] = ()
    by_default: bool = True
    problem: str | None = None
    """Why it cannot be read."""
    doubt: str | None = None
    """What was guessed in taking it for a table, and how to say otherwise."""
    rivals: tuple[Path, ...] = ()
    """Other files that have as good a claim to its name."""


@dataclass
class Contents:
    tables: dict[str, FileTable] = field(default_factory=dict)
    namespaces: list[Directory] = field(default_factory=list)
    """The sub-folders that hold tables of their own."""
    unread: dict[Path, str] = field(default_factory=dict)
    """Files, folders and sheets, each with the reason."""

    def add(self, name: str, table: FileTable) -> None:
        """Of two things with one name, Parquet or a CSV file is taken for the export of the other."""
        rival = self.tables.get(name)
        if rival is None or not rival.by_default:
            self.tables[name] = table
        elif _is_export(rival) == _is_export(table):
            self.tables[name] = replace(table, rivals=(*rival.rivals, rival.path))
        elif _is_export(rival):
            self.unread[table.path] = f"{rival.path.name} is read in its place"
        else:
            self.unread[rival.path] = f"{table.path.name} is read in its place"
            self.tables[name] = table

    def offer(self, name: str, table: FileTable) -> None:
        """Add a table that is read only when it is named."""
        self.tables.setdefault(name, replace(table, by_default=False))

    def export_called(self, name: str) -> Path | None:
        """The table of this name that a workbook or a sheet gives way to."""
        table = self.tables.get(name)
        is_export = table and table.by_default and table.parts and table.parts[0].format != "workbook"
        return table.path if table and is_export else None


class Lister:
    def __init__(self, root: Path, reader: PartReader) -> None:
        self._root = root
        self._reader = reader

    def namespace_of(self, folder: Directory) -> str:
        return ".".join(folder.path.relative_to(self._root).parts)

    def of_file(self, path: Path, format: Format) -> Contents:
        contents = Contents()
        self._add_file(contents, path, format)
        return contents

    def of_folder(self, folder: Directory, wanted: Collection[str] = ()) -> Contents:
        """What a source or a namespace holds. If the `wanted` tables are plainly there, no others are opened."""
        name = table_name(folder.path.resolve())
        if folder.problem:
            return Contents({name: FileTable(folder.path, problem=folder.problem)})
        if wanted and name not in wanted:
            contents = self._of_tables(folder, wanted)
            if all(table in contents.tables and contents.tables[table].by_default for table in wanted):
                return contents
        gathered = gather(folder, self._reader) if arrangement.may_be_one_table(folder) else Gathered()
        verdict = Arrangement.TABLES
        if gathered.parts and not gathered.has_whole_tables:
            verdict = arrangement.of_source(folder.path, gathered.parts, self._reader)
        whole = FileTable(folder.path, tuple(gathered.parts), problem=gathered.problem)
        if verdict == Arrangement.PARTS_WITHOUT_HEADERS:
            return Contents({name: replace(whole, problem=_NO_HEADERS)})
        if verdict == Arrangement.PARTS:
            return Contents({name: whole}, unread=gathered.unread)
        contents = self._of_tables(folder, ())
        if verdict == Arrangement.LIKELY_TABLES:
            doubt = (
                f"The files in {folder.path} are read as separate tables, though they differ only in their "
                f"numbers. To read them as one, give tables=[{name!r}]."
            )
            if sum(table.by_default for table in contents.tables.values()) > 1:
                contents.tables = {key: replace(table, doubt=doubt) for key, table in contents.tables.items()}
            contents.offer(name, whole)
        return contents

    def with_namespaces(self, contents: Contents) -> Contents:
        """A folder stands for its sub-folders too, if they hold most of its tables and are no copies of its own.

        Their tables bear their folders' names, unless there is nothing to tell them from.
        """
        own = {name for name, table in contents.tables.items() if table.by_default}
        merged = Contents(dict(contents.tables), unread=dict(contents.unread))
        nested: list[str] = []
        for folder in contents.namespaces:
            inner = self.with_namespaces(self.of_folder(folder))
            prefix = f"{folder.path.name}." if own or len(contents.namespaces) > 1 else ""
            merged.tables |= {prefix + name: table for name, table in inner.tables.items()}
            nested += [name for name, table in inner.tables.items() if table.by_default]
            del merged.unread[folder.path]
            merged.unread |= inner.unread
        is_the_database = len(nested) > _OUTNUMBERING * len(own) and own.isdisjoint(nested)
        return merged if is_the_database or not own else contents

    def _of_tables(self, folder: Directory, wanted: Collection[str]) -> Contents:
        """Each file and sub-folder as a table, or only those with the `wanted` names."""
        contents = Contents()
        shards = {} if wanted else arrangement.shards(folder)
        for name, paths in shards.items():
            contents.add(name, self._of_shards(folder, name, paths))
        in_shards = {path for paths in shards.values() for path in paths}
        for path, format in folder.data.items():
            if path in in_shards:
                contents.offer(table_name(path), FileTable(path, (Part(path, format),)))
            elif format != "workbook" and (not wanted or table_name(path) in wanted):
                self._add_file(contents, path, format)
        for inner in folder.folders:
            if not wanted or table_name(inner.path) in wanted:
                self._add_folder(contents, inner)
        if not wanted:
            # Workbooks come last, since their sheets give way to their exports.
            for path, format in folder.data.items():
                if format == "workbook":
                    self._add_file(contents, path, format)
            contents.unread |= {path: why_unread(path, self._reader.encoding) for path in folder.others}
        return contents

    def _of_shards(self, folder: Directory, name: str, paths: list[Path]) -> FileTable:
        table = FileTable(paths[0], tuple(Part(path, folder.data[path]) for path in paths))
        for path in folder.others:
            if arrangement.sharded_table(path) == name and may_be_a_table(path):
                is_empty = path.exists() and not path.stat().st_size
                if not is_empty:
                    reason = why_unread(path, self._reader.encoding)
                    return replace(table, problem=f"its part {path.name} cannot be read: {reason}")
        return table

    def _add_file(self, contents: Contents, path: Path, format: Format) -> None:
        name = table_name(path)
        if format != "workbook":
            contents.add(name, FileTable(path, (Part(path, format),)))
        elif export := contents.export_called(name):
            contents.unread[path] = f"{export.name} is read in its place"
        else:
            try:
                _add_sheets(contents, path, self._reader.sheets(path))
            except ConnectorError as error:
                contents.add(name, FileTable(path, problem=str(error)))

    def _add_folder(self, contents: Contents, folder: Directory) -> None:
        name = table_name(folder.path)
        if folder.problem:
            contents.add(name, FileTable(folder.path, problem=folder.problem))
            return
        gathered = gather(folder, self._reader)
        table = FileTable(folder.path, tuple(gathered.parts), problem=gathered.problem)
        if gathered.has_whole_tables:
            verdict = Arrangement.TABLES
        elif gathered.parts:
            has_others = any(inner.others for inner in folder.walk())
            verdict = arrangement.of_sub_folder(folder.path, table.parts, self._reader, has_others=has_others)
        else:
            if not folder.holds_only_outputs():
                reasons = (reason for reason in gathered.unread.values() if reason != NO_TABLE)
                contents.unread[folder.path] = gathered.problem or next(reasons, NO_TABLE)
            return

        if verdict == Arrangement.PARTS_WITHOUT_HEADERS:
            contents.add(name, replace(table, problem=_NO_HEADERS))
            return
        as_tables = f"give namespaces=[{self.namespace_of(folder)!r}]"
        if verdict == Arrangement.LIKELY_PARTS:
            files = listing(part.path.relative_to(folder.path).as_posix() for part in table.parts)
            doubt = f"{folder.path} is read as one table, from {files}. If each is a table, {as_tables}."
            table = replace(table, doubt=doubt)
        if verdict in (Arrangement.PARTS, Arrangement.LIKELY_PARTS):
            contents.add(name, table)
            contents.unread |= gathered.unread
            return
        reason = f"a folder of tables; to read them, {as_tables}"
        if verdict == Arrangement.LIKELY_TABLES:
            reason += f", or if they are one table, name {name!r} in tables="
        else:
            table = FileTable(folder.path, problem=f"it is {reason}.")
        contents.namespaces.append(folder)
        contents.unread[folder.path] = reason
        contents.offer(name, table)


def _add_sheets(contents: Contents, path: Path, sheets: list[Sheet]) -> None:
    """The only table in a workbook has the file's name, and several have their sheets'."""
    book = table_name(path)
    chosen = tables_among(sheets)
    for sheet in sheets:
        place = sheet_path(path, sheet.name)
        table = FileTable(path, (Part(path, "workbook", sheet.name),), problem=sheet.problem)
        is_vague = sheet.name in contents.tables or _UNNAMED_SHEET.fullmatch(sheet.name)
        name = f"{book}.{sheet.name}" if is_vague else sheet.name
        if sheet not in chosen and not sheet.columns:
            contents.unread[place] = sheet.why_unread or NO_TABLE
        elif sheet not in chosen:
            contents.unread[place] = f"{sheet.why_unread}; to read it, name {name!r} in tables="
            contents.offer(name, table)
        elif len(chosen) == 1:
            contents.add(book, table)
            contents.offer(name, table)
        elif export := contents.export_called(sheet.name):
            contents.unread[place] = f"{export.name} is read in its place"
            contents.offer(name, table)
        else:
            contents.add(name, table)


def _is_export(table: FileTable) -> bool:
    if table.path.is_dir():
        return all(part.format == "parquet" for part in table.parts)
    return named_format(table.path) in ("parquet", "csv")

"""The tables in a file or a folder, and the reason for each thing in it that is not one."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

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
from reldl_connectors.engines.files.parts import Part, Reader
from reldl_connectors.engines.files.tree import Directory
from reldl_connectors.engines.files.workbook import Sheet
from reldl_connectors.errors import ConnectorError, listing

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_SHEET = re.compile(r"(?i)(sheet|tabelle|feuille?|hoja|foglio|blad|planilha|лист) ?\d*")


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
    unread: dict[str, str] = field(default_factory=dict)
    """Files, folders and sheets by their place in the source, each with the reason."""


class Lister:
    def __init__(self, root: Path, reader: Reader) -> None:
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
            if contents.tables.keys() >= set(wanted):
                return contents
        whole = self._as_one_table(folder) if arrangement.may_be_one_table(folder) else None
        verdict = Arrangement.TABLES
        if whole is not None and whole[0].parts:
            verdict = arrangement.of_source(folder.path, whole[0].parts, self._reader)
        if whole is not None and verdict == Arrangement.PARTS:
            return Contents({name: whole[0]}, unread=whole[1])
        contents = self._of_tables(folder, ())
        if whole is not None and verdict == Arrangement.LIKELY_TABLES:
            doubt = (
                f"The files in {folder.path} are read as separate tables, though they differ only in their "
                f"numbers. To read them as one, give tables=[{name!r}]."
            )
            contents.tables = {key: replace(table, doubt=doubt) for key, table in contents.tables.items()}
            contents.tables.setdefault(name, replace(whole[0], by_default=False))
        return contents

    def with_namespaces(self, contents: Contents) -> Contents:
        """A folder that has no tables of its own stands for its sub-folders, with their names if it has several."""
        if any(table.by_default for table in contents.tables.values()):
            return contents
        merged = Contents(dict(contents.tables), unread=dict(contents.unread))
        for folder in contents.namespaces:
            inner = self.with_namespaces(self.of_folder(folder))
            prefix = f"{folder.path.name}." if len(contents.namespaces) > 1 else ""
            merged.tables |= {prefix + name: table for name, table in inner.tables.items()}
            merged.unread.pop(self.place(folder.path), None)
            merged.unread |= inner.unread
        return merged

    def place(self, path: Path, sheet: str = "") -> str:
        place = path.relative_to(self._root).as_posix()
        return f"{place}[{sheet}]" if sheet else place

    def _of_tables(self, folder: Directory, wanted: Collection[str]) -> Contents:
        """Each file and sub-folder as a table, or only those with the `wanted` names."""
        contents = Contents()
        for path, format in folder.data.items():
            if format != "workbook" and (not wanted or table_name(path) in wanted):
                self._add_file(contents, path, format)
        for inner in folder.folders:
            if not wanted or table_name(inner.path) in wanted:
                self._add_folder(contents, inner)
        if not wanted:
            # Workbooks come last, since their sheets give way to their exports.
            for path, format in folder.data.items():
                if format == "workbook":
                    self._add_file(contents, path, format)
            contents.unread |= {self.place(path): self._why_unread(path) for path in folder.others()}
        return contents

    def _add_file(self, contents: Contents, path: Path, format: Format) -> None:
        name = table_name(path)
        if format != "workbook":
            self._add(contents, name, FileTable(path, (Part(path, format),)))
            return
        export = contents.tables.get(name)
        if export and export.by_default and export.parts and export.parts[0].format != "workbook":
            contents.unread[self.place(path)] = f"{export.path.name} is read in its place"
            return
        try:
            sheets = self._reader.sheets(path)
        except ConnectorError as error:
            self._add(contents, name, FileTable(path, problem=str(error)))
            return
        self._add_sheets(contents, path, sheets)

    def _add_sheets(self, contents: Contents, path: Path, sheets: list[Sheet]) -> None:
        """The only table in a workbook has the file's name, and several have their sheets'."""
        book = table_name(path)
        chosen = _tables_among(sheets)
        for sheet in sheets:
            place = self.place(path, sheet.name)
            table = FileTable(path, (Part(path, "workbook", sheet.name),), sheet in chosen, sheet.problem)
            rival = contents.tables.get(sheet.name)
            name = f"{book}.{sheet.name}" if rival or _UNNAMED_SHEET.fullmatch(sheet.name) else sheet.name
            if not sheet.columns and not (sheet.problem and sheet in chosen):
                contents.unread[place] = sheet.problem or NO_TABLE
            elif chosen == [sheet]:
                self._add(contents, book, table)
                contents.tables.setdefault(name, replace(table, by_default=False))
            elif sheet not in chosen:
                kind = "a hidden sheet" if sheet.is_hidden else "a sheet of notes"
                contents.unread[place] = f"{kind}; to read it, name {name!r} in tables="
                contents.tables.setdefault(name, table)
            elif rival and rival.by_default and rival.parts and rival.parts[0].format != "workbook":
                contents.unread[place] = f"{rival.path.name} is read in its place"
                contents.tables.setdefault(name, replace(table, by_default=False))
            else:
                self._add(contents, name, table)

    def _add_folder(self, contents: Contents, folder: Directory) -> None:
        name, place = table_name(folder.path), self.place(folder.path)
        if folder.problem:
            self._add(contents, name, FileTable(folder.path, problem=folder.problem))
            return
        whole = self._as_one_table(folder)
        if whole is not None and not whole[0].parts:
            if not folder.holds_only_outputs():
                contents.unread[place] = whole[0].problem or min(whole[1].values(), default=NO_TABLE)
            return
        as_tables = f"to read its tables, give namespaces=[{self.namespace_of(folder)!r}]"
        verdict = Arrangement.TABLES
        if whole is not None:
            table, unread = whole
            has_others = any(any(inner.others()) for inner in folder.walk())
            verdict = arrangement.of_sub_folder(folder.path, table.parts, self._reader, has_others=has_others)
        if verdict in (Arrangement.PARTS, Arrangement.LIKELY_PARTS):
            if verdict == Arrangement.LIKELY_PARTS:
                files = listing(part.path.relative_to(folder.path).as_posix() for part in table.parts)
                doubt = f"In {folder.path}, {files} have like columns and are read as one table, {name!r}."
                table = replace(table, doubt=f"{doubt} If they are not its parts, then {as_tables}.")
            self._add(contents, name, table)
            contents.unread |= unread
            return
        contents.namespaces.append(folder)
        reason = f"a folder of tables; {as_tables}"
        only_when_named = FileTable(folder.path, by_default=False, problem=f"it is {reason}.")
        if verdict == Arrangement.LIKELY_TABLES:
            reason += f", or to read it as one table, name {name!r} in tables="
            only_when_named = replace(table, by_default=False)
        contents.unread[place] = reason
        contents.tables.setdefault(name, only_when_named)

    def _add(self, contents: Contents, name: str, table: FileTable) -> None:
        """Of two things with one name, a Parquet or CSV file is taken for the export of the other."""
        rival = contents.tables.get(name)
        if rival is None or not rival.by_default:
            contents.tables[name] = table
        elif _is_export(rival) == _is_export(table):
            contents.tables[name] = replace(table, rivals=(*rival.rivals, rival.path))
        else:
            winner, loser = (rival, table) if _is_export(rival) else (table, rival)
            contents.tables[name] = winner
            place = self.place(loser.path) + ("/" if loser.path.is_dir() else "")
            contents.unread[place] = f"{winner.path.name} is read in its place"

    def _as_one_table(self, folder: Directory) -> tuple[FileTable, dict[str, str]] | None:
        """All that a folder holds as parts, and what is left over. None if a workbook holds several tables."""
        parts = []
        unread = {}
        problem = None
        for inner in folder.walk():
            if inner.problem and inner is not folder and "=" not in inner.path.name:
                return None
            problem = problem or inner.problem
            partitions = _partitions(inner.path.relative_to(folder.path))
            for path, format in inner.data.items():
                if any(
                    step.startswith("_") and "=" not in step for step in path.relative_to(folder.path).parts
                ):
                    unread[self.place(path)] = "Spark and Hive also pass over a name that starts with _"
                    continue
                if format != "workbook":
                    parts.append(Part(path, format, partitions=partitions))
                    continue
                try:
                    sheets = self._reader.sheets(path)
                except ConnectorError:  # Describing the part raises it again.
                    parts.append(Part(path, format, partitions=partitions))
                    continue
                chosen = _tables_among(sheets)
                if len(chosen) > 1:
                    return None
                parts += [Part(path, format, sheet.name, partitions) for sheet in chosen]
                unread |= {self.place(path, sheet.name): NO_TABLE for sheet in sheets if sheet not in chosen}
            for path in inner.others():
                unread[self.place(path)] = reason = self._why_unread(path)
                if problem is None and _is_unread_part(path, folder.path, reason):
                    reason = "no header or records found" if reason == NO_TABLE else reason
                    problem = f"its part {self.place(path)} cannot be read: {reason}"
        return FileTable(
            folder.path, tuple(sorted(parts, key=lambda part: part.path)), problem=problem
        ), unread

    def _why_unread(self, path: Path) -> str:
        return why_unread(path, self._reader.encoding)


def _tables_among(sheets: list[Sheet]) -> list[Sheet]:
    """The sheets that are read unless others are named."""
    shown = [sheet for sheet in sheets if (sheet.columns or sheet.problem) and not sheet.is_hidden]
    readable = [sheet for sheet in shown if sheet.columns]
    tables = [sheet for sheet in readable if not sheet.is_notes]
    return tables or [sheet for sheet in shown if sheet.problem] or readable


def _is_export(table: FileTable) -> bool:
    if table.path.is_dir():
        return all(part.format == "parquet" for part in table.parts)
    return named_format(table.path) in ("parquet", "csv")


def _is_unread_part(path: Path, folder: Path, reason: str) -> bool:
    """Whether a file without a format is one of the folder's parts, so that the others are not all its rows."""
    if not arrangement.is_named_as_a_part(path, folder) or (path.exists() and not path.stat().st_size):
        return False
    return reason != NO_TABLE or may_be_a_table(path)


def _partitions(steps: Path) -> dict[str, str | None]:
    pairs = [step.split("=", 1) for step in steps.parts if "=" in step]
    return {unquote(column): None if value == _HIVE_NULL else unquote(value) for column, value in pairs}

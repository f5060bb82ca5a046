"""All that lies under a folder, taken as the parts of one table."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from reldl_connectors.engines.files.arrangement import descriptions, is_named_as_a_part
from reldl_connectors.engines.files.formats import NO_TABLE, Format, may_be_a_table, table_name, why_unread
from reldl_connectors.engines.files.parts import Part, PartReader
from reldl_connectors.engines.files.tree import Directory
from reldl_connectors.engines.files.workbook import tables_among
from reldl_connectors.errors import ConnectorError

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_PREFERENCE: tuple[Format, ...] = ("parquet", "csv", "json", "workbook")


@dataclass
class Gathered:
    parts: list[Part] = field(default_factory=list)
    unread: dict[Path, str] = field(default_factory=dict)
    """What is left over, with the reason."""
    problem: str | None = None
    """Why the parts are not all the table's rows."""
    has_whole_tables: bool = False
    """Whether it holds something that is no part of anything: a workbook of several tables, or a Delta table."""


def gather(folder: Directory, reader: PartReader) -> Gathered:
    gathered = Gathered()
    for inner in folder.walk():
        if inner.problem:
            gathered.problem = inner.problem
            gathered.has_whole_tables |= "=" not in inner.path.name
        steps = inner.path.relative_to(folder.path).parts
        partitions = _partitions(steps)
        described_by = descriptions(inner)
        taken: dict[str, Path] = {}
        for path, format in sorted(inner.data.items(), key=lambda item: _PREFERENCE.index(item[1])):
            if any(step.startswith("_") and "=" not in step for step in (*steps, path.name)):
                gathered.unread[path] = "Spark and Hive also pass over a name that starts with _"
            elif path in described_by:
                gathered.unread[path] = "it describes the files beside it"
            elif (original := taken.setdefault(table_name(path), path)) != path:
                gathered.unread[path] = f"{original.name} is read in its place"
            elif format == "workbook":
                _add_workbook(gathered, path, partitions, reader)
            else:
                gathered.parts.append(Part(path, format, partitions=partitions))
        for path in inner.others:
            gathered.unread[path] = reason = why_unread(path, reader.encoding)
            is_copy = table_name(path) in taken or path.with_suffix("") in inner.data
            if not is_copy and _is_unread_part(path, folder.path, reason):
                reason = "it has no header or no records" if reason == NO_TABLE else reason
                gathered.problem = f"its part {path.name} cannot be read: {reason}"
    gathered.parts.sort(key=lambda part: part.path)
    return gathered


def sheet_path(path: Path, sheet: str) -> Path:
    """How a sheet is named among files."""
    return path.with_name(f"{path.name}[{sheet}]")


def _add_workbook(
    gathered: Gathered, path: Path, partitions: dict[str, str | None], reader: PartReader
) -> None:
    try:
        sheets = reader.sheets(path)
    except ConnectorError:  # Describing the part raises it again.
        gathered.parts.append(Part(path, "workbook", partitions=partitions))
        return
    chosen = tables_among(sheets)
    gathered.has_whole_tables |= len(chosen) > 1
    for sheet in sheets:
        if sheet in chosen:
            gathered.parts.append(Part(path, "workbook", sheet.name, partitions))
        else:
            gathered.unread[sheet_path(path, sheet.name)] = sheet.why_unread or NO_TABLE


def _is_unread_part(path: Path, folder: Path, reason: str) -> bool:
    """Whether a file without a format is one of the folder's parts."""
    if reason == NO_TABLE and not may_be_a_table(path):
        return False
    is_empty = path.exists() and not path.stat().st_size
    return not is_empty and is_named_as_a_part(path, folder)


def _partitions(steps: tuple[str, ...]) -> dict[str, str | None]:
    pairs = [step.split("=", 1) for step in steps if "=" in step]
    return {unquote(column): None if value == _HIVE_NULL else unquote(value) for column, value in pairs}

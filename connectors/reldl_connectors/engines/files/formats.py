"""What a file holds: by its name, or by its first bytes where the name does not say."""

import mimetypes
import re
from pathlib import Path
from typing import Literal

from reldl_connectors.engines.files import delimited, json_records, parquet
from reldl_connectors.engines.files.layout import is_plainly_a_table
from reldl_connectors.engines.files.text import BYTE_ORDER_MARK, open_text
from reldl_connectors.errors import ConnectorError, explained
from reldl_connectors.sqlite_files import is_sqlite

Format = Literal["parquet", "csv", "json", "workbook"]

NO_TABLE = "not data"
"""The reason for passing over a README, a query or a picture. All such files are named in one line."""
_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
}
_UNTELLING = (".txt", ".tab", ".psv", ".dat", ".json")
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".ddb")
_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".lz4", ".snappy", ".deflate")
_OTHER_TABLES = (".arrow", ".avro", ".dta", ".feather", ".h5", ".orc", ".pkl", ".rds", ".sas7bdat", ".sav")
_SQLITE_COMPANIONS = ("-shm", "-wal", "-journal")
"""Never opened, since to close one would drop this process's locks on it."""
_SAMPLE_CHARACTERS = 2**20


def suffix_of(path: Path) -> str:
    """Without that of the compression. A number after a point is part of the name."""
    suffix = _uncompressed(path).suffix.lower()
    return "" if re.fullmatch(r"\.c?\d[\d_-]*", suffix) else suffix


def table_name(path: Path) -> str:
    """A folder keeps its whole name, unless that ends as a file's does: Spark writes `orders.parquet/`."""
    if path.is_dir():
        return path.stem if is_named_as_a_table(path) else path.name
    return _uncompressed(path).stem if suffix_of(path) else _uncompressed(path).name


def is_named_as_a_table(path: Path) -> bool:
    return suffix_of(path) in (*_FORMATS, ".json")


def named_format(path: Path) -> Format | None:
    return _FORMATS.get(suffix_of(path))


def format_of(path: Path, encoding: str | None) -> Format | None:
    """None for a file that holds no table that can be read."""
    if named := named_format(path):
        return named
    try:
        if ".parquet" in path.suffixes and _first_bytes(path).startswith(b"PAR1"):
            return "parquet"
        return _by_content(path, encoding) if may_be_a_table(path) else None
    except ConnectorError:
        return None  # `why_unread` tells.


def may_be_a_table(path: Path) -> bool:
    return suffix_of(path) in (*_UNTELLING, "") and not path.name.endswith(_SQLITE_COMPANIONS)


def why_unread(path: Path, encoding: str | None) -> str:
    """For a file that has no format."""
    suffix = suffix_of(path)
    if not path.exists():
        return "a link to nothing"
    if suffix in _DATABASES:
        return "a database, which is a source of its own"
    if suffix in _ARCHIVES:
        return "an archive; unpack it"
    if suffix in _OTHER_TABLES:
        return "a format that is not read; export it as Parquet or CSV"
    if suffix in _UNTELLING and path.is_file():
        try:
            _by_content(path, encoding)
        except ConnectorError as error:
            return str(error)
    return NO_TABLE


def holds_scores(path: Path, format: Format) -> bool:
    if format == "parquet":
        return parquet.holds_scores(path)
    return format == "csv" and delimited.holds_scores(path)


def is_model(path: Path) -> bool:
    """Models, encoders and checkpoints have any name, and are stored as safetensors."""
    media_type = mimetypes.guess_type(path.name)[0] or ""
    # A folder of pictures would take long to open one by one.
    if media_type.startswith(("image/", "audio/", "video/", "text/")) or path.name.endswith(
        _SQLITE_COMPANIONS
    ):
        return False
    try:
        return _first_bytes(path)[8:].startswith(b'{"__metadata__"')
    except ConnectorError:
        return False


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path


def _first_bytes(path: Path) -> bytes:
    # SQLite is asked first, since to open and close its file would drop this process's locks on it.
    with explained(f"Cannot read {path}"):
        if not path.is_file() or is_sqlite(path):
            return b""
        with path.open("rb") as file:
            return file.read(32)


def _by_content(path: Path, encoding: str | None) -> Format | None:
    first_bytes = _first_bytes(path)
    if first_bytes.startswith(b"PAR1"):
        return "parquet"
    if not first_bytes:
        return None
    with explained(f"Cannot read {path}"), open_text(path, encoding) as text:
        start = text.read(_SAMPLE_CHARACTERS).removeprefix(BYTE_ORDER_MARK)
    # One line of JSON is usually settings, but a numbered part may well have one record or none.
    is_numbered = any(map(str.isdigit, path.name))
    if start.lstrip().startswith(("{", "[")):
        is_table = json_records.holds_records(start, fewest_records=1 if is_numbered else 2)
        return "json" if is_table else None
    if suffix_of(path) == ".json":
        return None
    lines = delimited.first_lines(path, encoding)
    return "csv" if is_plainly_a_table(lines, fewest_records=0 if is_numbered else 1) else None

"""JSON records, one on each line or all in one array. Python's parser keeps integers of any size exact."""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from reldl_connectors.batches import from_values
from reldl_connectors.engines.files.cells import join_lookalikes
from reldl_connectors.engines.files.text import CUT_OFF, lines_of, open_text
from reldl_connectors.errors import ConnectorError
from reldl_connectors.portable import as_text
from reldl_connectors.sql import BATCH_ROWS

Record = dict[str, Any]
_QUOTED_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
"""BigQuery quotes every integer. These are spelt the same again if a later batch makes the column text."""


def holds_records(start: str, *, fewest_records: int) -> bool:
    """Whether the start of a file that might be any JSON document is that of a table."""
    start = start.lstrip()
    if start.startswith("["):
        return start[1:].lstrip().startswith("{")
    lines = [line.strip() for line in start.split("\n") if line.strip()]
    if len(lines) < fewest_records or not all(line.startswith("{") for line in lines[:2]):
        return False
    return lines[0].endswith("}") or (len(lines) == 1 and fewest_records == 1)


def survey(path: Path, encoding: str | None) -> tuple[list[str], int]:
    """The keys and the number of records. Any record may bring a new key, so all are read."""
    keys: Record = {}
    count = 0
    for record in _records(path, encoding):
        keys.update(record)
        count += 1
    return list(keys), count


def read(path: Path, encoding: str | None, keys: Sequence[str]) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    """Batches, each with its number of rows. A key's type may differ between them."""
    records = _records(path, encoding)
    while batch := list(islice(records, BATCH_ROWS)):
        values = {key: [record.get(key) for record in batch] for key in keys}
        yield len(batch), {key: _column(values[key], key, path) for key in keys}


def _records(path: Path, encoding: str | None) -> Iterator[Record]:
    with open_text(path, encoding) as text:
        lines = ((number, line) for number, line in enumerate(lines_of(text), start=1) if line.strip())
        first = next(lines, None)
        if first is None:
            return
        number, line = first
        if line.lstrip().startswith("["):
            for position, item in enumerate(_parse(line + text.read(), number, path), start=1):
                yield _record(item, "Item", position, path)
            return
        for number, line in chain([first], lines):
            yield _record(_parse(line, number, path), "Line", number, path)


def _parse(document: str, first_line: int, path: Path) -> Any:
    try:
        return json.loads(document)
    except json.JSONDecodeError as error:
        line = first_line + document.count("\n", 0, min(error.pos, len(document.rstrip()) - 1))
        is_last_line = "\n" not in document[error.pos :]
        fix = "Write one object on each line, or one array of objects."
        if is_last_line and not document.endswith("\n") and error.msg != "Extra data":
            fix = f"It seems cut off. {CUT_OFF}"
        raise ConnectorError(f"Line {line} of {path} is not valid JSON ({error.msg}). {fix}") from None


def _record(value: Any, unit: str, number: int, path: Path) -> Record:
    if not isinstance(value, dict):
        raise ConnectorError(f"{unit} {number} of {path} is no JSON object. Write each row as {{...}}.")
    return value


def _column(values: list[Any], key: str, path: Path) -> pa.Array:
    try:
        array = from_values(
            [_with_items_as_text(value) if type(value) is list else value for value in values]
        )
    except UnicodeEncodeError:
        # Programs that shorten text can leave half of an emoji, which is valid JSON but not Unicode.
        whole = [value if _is_unicode(value) else None for value in values]
        lost = whole.count(None) - values.count(None)
        warnings.warn(
            f"In column {key!r} of {path}, {lost} of the values hold half a character and are read as missing.",
            stacklevel=2,
        )
        return _column(whole, key, path)
    if array.type in (pa.string(), pa.large_string()):  # As in CSV, so that keys match between the two.
        text = pl.Series(key, array).str.strip_chars().str.normalize("NFC")
        if text.str.contains(_QUOTED_INTEGER).all():
            return text.cast(pl.Int64).to_arrow()
        return join_lookalikes(text).to_arrow()
    if array.type == pa.float64() and pc.all(pc.less_equal(pc.abs(array), 2.0**53)).as_py():
        with suppress(pa.ArrowInvalid):  # pandas writes the key 12 as 12.0 once any is missing.
            return array.cast(pa.int64())
    return array


def _with_items_as_text(items: list[Any]) -> list[Any]:
    """Arrow would give each record in a list the keys of all the others, and read true among numbers as 1."""
    kinds = set(map(type, items)) - {type(None)}
    is_mixed = len(kinds) > 1 and kinds != {int, float}
    return as_text(items).to_pylist() if dict in kinds or is_mixed else items


def _is_unicode(value: Any) -> bool:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return False
    return True

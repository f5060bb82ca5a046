"""Text that a source holds in bytes that are not valid in its encoding."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc


class Decoder:
    """Decodes one table's text. A cell that cannot be decoded becomes missing, and is counted."""

    def __init__(self, table: str, encoding: str = "utf-8") -> None:
        self._table = table
        self._encoding = encoding
        self._lost: Counter[str] = Counter()

    def cell(self, column: str, content: bytes | None) -> str | None:
        try:
            return None if content is None else content.decode(self._encoding)
        except UnicodeDecodeError:
            self._lost[column] += 1
            return None

    def cells(self, column: str, contents: pa.Array) -> pa.Array:
        contents = contents.cast(pa.binary())
        if self._encoding == "utf-8":
            with suppress(pa.ArrowInvalid):
                return contents.cast(pa.string())
        # ASCII is the same in all these encodings, so only the other cells go through Python.
        unchecked = contents.view(pa.string())
        is_other = pc.invert(pc.string_is_ascii(unchecked)).fill_null(False)
        others = [self.cell(column, content) for content in contents.filter(is_other).to_pylist()]
        return pc.replace_with_mask(unchecked, is_other, pa.array(others, pa.string()))

    def lists(self, column: str, contents: pa.Array) -> pa.Array:
        lists = [items and [self.cell(column, item) for item in items] for items in contents.to_pylist()]
        return pa.array(lists, pa.list_(pa.string()))

    def checked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """For text that Arrow has taken on trust, as it does from Parquet. Polars would crash on it."""
        names = batch.schema.names
        return pa.record_batch(list(map(self._checked, names, batch.columns)), names=names)

    def _checked(self, column: str, array: pa.Array) -> pa.Array:
        try:
            array.validate(full=True)
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                kept = [row if _is_decodable(cell) else None for row, cell in enumerate(array)]
                if lost := kept.count(None):
                    self._lost[column] += lost
                return array.take(pa.array(kept, pa.int64()))
        return array

    def reporting(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The table's batches, and after the last of them one warning if any cell was lost."""
        yield from batches
        if self._lost:
            counts = ", ".join(f"{count:,} in column {column!r}" for column, count in self._lost.items())
            warnings.warn(
                f"Table {self._table!r} has cells that cannot be decoded as text, and are read as missing: "
                f"{counts}. Correct their encoding in the source.",
                stacklevel=2,
            )


def _is_decodable(cell: pa.Scalar) -> bool:
    try:
        cell.as_py()
    except UnicodeDecodeError:
        return False
    return True

"""Text files, compressed or not."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import pyarrow as pa

from reldl_connectors.errors import ConnectorError

BYTE_ORDER_MARK = "\ufeff"
CUT_OFF = "Copy or export it again."
_DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stored: pa.CompressedInputStream(stored, "zstd"),
}


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise ConnectorError(
            "encoding= names no text encoding. Give one that Python knows, such as 'cp1252' or 'utf-16'."
        ) from None


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """The file's text, in which every line ends in a line feed."""
    with path.open("rb") as stored, decoded(stored, path, encoding) as text:
        yield text


@contextmanager
def decoded(stored: BinaryIO, path: Path, encoding: str | None) -> Iterator[TextIO]:
    """As `open_text`, for a caller that also asks how many of the stored bytes have been read."""
    decompress = _DECOMPRESSORS.get(path.suffix.lower())
    try:
        with io.TextIOWrapper(decompress(stored) if decompress else stored, encoding or "utf-8") as text:
            yield text
    except EOFError:
        raise ConnectorError(f"{path} is cut off: its compressed data ends early. {CUT_OFF}") from None
    except UnicodeError as error:
        ends_early = getattr(error, "reason", "") in ("unexpected end of data", "truncated data")
        problem = "is cut off inside a character, or is" if ends_early else "is"
        raise ConnectorError(
            f"{path} {problem} not {encoding or 'UTF-8'} text. Name its encoding with encoding=: "
            "Excel's is usually 'cp1252', or 'utf-16' for Unicode text."
        ) from None


def lines_of(text: TextIO) -> Iterator[str]:
    """Without the byte order mark."""
    if first := text.readline():
        yield first.removeprefix(BYTE_ORDER_MARK)
    yield from text

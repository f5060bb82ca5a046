"""A folder in which each file or sub-folder is a table, or one such file."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa

from reldl_connectors.catalog import Table
from reldl_connectors.connector import Connector, Unreadable
from reldl_connectors.engines import parquet
from reldl_connectors.errors import explained
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection


class Files(Connector[dict[str, Path]]):
    def __init__(self, path: Path, scope: Scope) -> None:
        super().__init__(str(path), scope)
        self._path = path

    def connect(self) -> nullcontext[dict[str, Path]]:
        paths = sorted(self._path.iterdir()) if self._path.is_dir() else [self._path]
        return nullcontext({path.stem: path for path in paths if parquet.parts(path)})

    def list_tables(self, session: dict[str, Path], namespace: str | None) -> dict[str, bool]:
        return {name: parquet.is_one_table(path) for name, path in session.items()}

    def describe(
        self, session: dict[str, Path], namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        for name in names:
            with explained(f"Cannot read {session[name]}"):
                yield parquet.describe(name, session[name])

    def fetch(self, session: dict[str, Path], selection: Selection) -> Iterator[pa.RecordBatch]:
        return parquet.fetch(session[selection.table], selection)

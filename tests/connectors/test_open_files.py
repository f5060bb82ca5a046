"""SQLite and DuckDB files that cannot be opened in the usual way."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pytest

from reldl_connectors import ConnectorError, Selection, open_source
from tests.connectors.support import load, values

IN_WAL_MODE = "PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS id"


@pytest.fixture
def folder():
    """Unlike tmp_path, one that another user can reach."""
    if os.name != "posix":
        pytest.skip("Needs POSIX permissions")
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@contextmanager
def read_only(folder):
    is_root = os.geteuid() == 0
    folder.chmod(0o555)
    if is_root:
        os.seteuid(65534)
    try:
        yield
    finally:
        if is_root:
            os.seteuid(0)
        folder.chmod(0o755)


def test_sqlite_in_wal_mode_in_a_read_only_folder(folder):
    file = folder / "shop.db"
    with closing(sqlite3.connect(file)) as writer:
        writer.executescript(IN_WAL_MODE)
    load({"t": duckdb.sql("SELECT 1").pl()})  # So that all is imported before root is given up.
    source = open_source(file)
    with read_only(folder):
        assert values(load(file)["t"]) == {"id": [1]}
        batches = source.read([Selection("t", ("id",))])
        next(batches)
    with closing(sqlite3.connect(file)) as writer:
        writer.executescript("CREATE TABLE later (id)")
    with pytest.raises(ConnectorError, match="changed while it was read"):
        list(batches)


def test_a_log_that_cannot_be_read_is_not_ignored(folder, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as writer:
        writer.executescript(IN_WAL_MODE)
        for name in ("shop.db", "shop.db-wal"):
            shutil.copy(tmp_path / name, folder)
    source = open_source(folder / "shop.db")
    with read_only(folder), pytest.raises(ConnectorError, match="-wal holds changes"):
        source.catalog()


def test_duckdb_that_this_process_holds_with_its_own_configuration(tmp_path):
    file = tmp_path / "shop.duckdb"
    with duckdb.connect(file, config={"threads": 1}) as own:
        own.execute("CREATE TABLE t AS SELECT 1 AS id")
        with pytest.raises(ConnectorError, match="close that connection"):
            load(file)
    assert values(load(file)["t"]) == {"id": [1]}

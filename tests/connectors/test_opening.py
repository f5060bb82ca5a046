"""Paths, URLs and options that are wrong, and what is said about them."""

import subprocess
import sys
import traceback
from pathlib import Path

import pytest
import sqlalchemy as sa

from reldl_connectors import ConnectorError, open_source
from reldl_connectors.errors import explained
from reldl_connectors.urls import secrets

SECRET = "hunter2"


@pytest.mark.parametrize(
    "spell",
    [str, Path, "sqlite:///{}".format, "duckdb:///{}".format, lambda x: sa.create_engine(f"sqlite:///{x}")],
)
def test_a_mistyped_path_is_an_error_and_creates_no_file(spell, tmp_path):
    with pytest.raises(ConnectorError, match=r"no file or folder at .*shpo\.db"):
        open_source(spell(tmp_path / "shpo.db"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("dump.sql", b"CREATE TABLE t (id INT);", "not a SQLite, DuckDB, Parquet or CSV file"),
        ("shop.db", b"", "no tables"),
        ("shop.parquet", b"PAR1 cut short", "Cannot read .*shop.parquet"),
    ],
)
def test_a_file_that_holds_no_tables(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConnectorError, match=message):
        open_source(tmp_path / name).catalog()
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(
    "source",
    [
        f"postgresql://user:{SECRET}/shop",
        f"postgresql://user:p@{SECRET}@127.0.0.1/shop",
        f"postgresql://user@127.0.0.1:1/shop?password=p@{SECRET}",
        f"postgresql:/user:{SECRET}@127.0.0.1/shop",
        f"jdbc:postgresql://127.0.0.1/shop?password={SECRET}",
        f"host=127.0.0.1 password={SECRET}",
        Path(f"postgresql://user:{SECRET}@127.0.0.1/shop"),
        f"nosuchengine://user:{SECRET}@127.0.0.1/shop",
        [f"postgresql://user:{SECRET}@127.0.0.1/shop"],
    ],
)
def test_a_malformed_url_keeps_its_password(source):
    with pytest.raises(ConnectorError) as caught:
        open_source(source)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_driver_that_repeats_a_secret_is_silenced():
    url = sa.make_url("other://user:a%20b@host/shop?odbc_connect=UID%3Du%3BPWD%3Dxyz&token=t0k")
    with pytest.raises(ConnectorError) as caught, explained("Failed", secrets(url)):
        raise OSError("a b, a%20b, xyz, t0k")
    assert (str(caught.value), caught.value.__context__) == ("Failed: ***, ***, ***, ***", None)


@pytest.mark.parametrize(
    ("scheme", "driver", "package"),
    [("postgres", "adbc_driver_postgresql", "adbc-driver-postgresql"), ("mariadb", "pymysql", "pymysql")],
)
def test_a_missing_driver_names_its_package(scheme, driver, package, monkeypatch):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(ConnectorError, match=f"pip install {package}"):
        open_source(f"{scheme}://user@127.0.0.1/shop")


@pytest.mark.parametrize("options", [{"tables": []}, {"tables": {"t": []}}, {"namespaces": 5}])
def test_options_must_name_something(options):
    with pytest.raises(ConnectorError, match="must list one or more names"):
        open_source({}, **options)


def test_importing_loads_no_driver():
    script = (
        "import sys, reldl_connectors; print({'sqlalchemy', 'duckdb', 'polars', 'pymysql'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"

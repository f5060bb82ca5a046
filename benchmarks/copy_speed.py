"""Time and memory to copy one table from PostgreSQL, MariaDB and SQLite, beside pandas.read_sql.

    python -m benchmarks.copy_speed [--rows 1000000] [--repeats 3] [--engines postgresql mariadb sqlite]

It starts its own servers, as the tests do. Each measurement runs in a fresh process, from the URL to the
whole table in memory. Memory is the rise in that process's peak resident size (Linux), after its imports.
"""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import sqlalchemy as sa

from reldl_connectors import Selection, concat, open_source
from tests import servers

TABLE = """CREATE TABLE events (
    id BIGINT, customer_id BIGINT, product_id INTEGER, quantity INTEGER, price DOUBLE PRECISION,
    discount DOUBLE PRECISION, total DECIMAL(10, 2), status VARCHAR(20), note VARCHAR(40), placed_at {time}
)"""
ROWS = """INSERT INTO events SELECT
    i, i * 7919 % 100003, i % 5003, i % 9, i % 9973 / 7.0, CASE WHEN i % 5 > 0 THEN i % 31 / 100.0 END,
    i % 99991 / 100.0, CASE i % 3 WHEN 0 THEN 'paid' WHEN 1 THEN 'shipped' ELSE 'returned' END, {note}, {time}
FROM {numbers}"""
DIALECTS = {
    "postgresql": {
        "note": "'order note ' || i",
        "time": "TIMESTAMP '2020-01-01' + i * INTERVAL '61 seconds'",
        "numbers": "generate_series(1, {rows}::int8) AS i",
    },
    "mariadb": {
        "note": "concat('order note ', i)",
        "time": "TIMESTAMP '2020-01-01 00:00:00' + INTERVAL i * 61 SECOND",
        "numbers": "(SELECT seq AS i FROM seq_1_to_{rows}) AS n",
    },
    "sqlite": {
        "note": "'order note ' || i",
        "time": "datetime(1577836800 + i * 61, 'unixepoch')",
        "numbers": "(WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows}) SELECT i FROM n)",
    },
}
DRIVERS = ["adbc_driver_postgresql.dbapi", "psycopg", "pymysql", "sqlite3"]


def with_reldl(url: str) -> int:
    source = open_source(url)
    columns = tuple(source.catalog().tables["events"].columns)
    return len(concat(batch for _, batch in source.read([Selection("events", columns)])))


def with_pandas(url: str) -> int:
    return len(pd.read_sql("SELECT * FROM events", sa.create_engine(url)))


def measure(reader: Callable[[str], int], url: str, rows: int) -> tuple[float, float]:
    """Seconds and megabytes."""
    for driver in DRIVERS:
        import_module(driver)
    before, start = resident("VmRSS"), time.perf_counter()
    copied = reader(url)
    seconds = time.perf_counter() - start
    assert copied == rows
    return seconds, resident("VmHWM") - before


def resident(field: str) -> float:
    [kilobytes] = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


@contextmanager
def empty_database(engine: str) -> Iterator[str]:
    if engine == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/events.db"
    else:
        with getattr(servers, engine)() as server:
            yield server.admin.set(database=server.create_database()).render_as_string(hide_password=False)


def fill(url: str, engine: str, rows: int) -> None:
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.execute(sa.text(TABLE.format(time="DATETIME" if engine == "mariadb" else "TIMESTAMP")))
        connection.execute(sa.text(ROWS.format(**DIALECTS[engine]).format(rows=rows)))


def compare(engine: str, rows: int, repeats: int) -> str:
    runs: dict[Callable[[str], int], list[tuple[float, float]]] = {with_reldl: [], with_pandas: []}
    with empty_database(engine) as url:
        fill(url, engine, rows)
        for reader in [*runs] * repeats:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                runs[reader].append(process.submit(measure, reader, url, rows).result())
    (seconds, memory), (peer_seconds, peer_memory) = (
        map(statistics.median, zip(*measured, strict=True)) for measured in runs.values()
    )
    return (
        f"{engine:<10}  reldl {seconds:5.2f} s {memory:5.0f} MB  pandas {peer_seconds:5.2f} s {peer_memory:5.0f} MB"
        f"  {peer_seconds / seconds:4.1f}x as fast in {memory / peer_memory:.2f} of the memory"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--engines", nargs="+", choices=DIALECTS, default=DIALECTS)
    arguments = parser.parse_args()
    for name in arguments.engines:
        print(compare(name, arguments.rows, arguments.repeats), flush=True)

"""Frames as DuckDB tables, which can be wound back to any instant without being loaded again."""

from collections.abc import Mapping
from typing import NamedTuple

import duckdb
import polars as pl

from reldl.data.snapshot.keys import streamed
from reldl.data.snapshot.moments import is_real
from reldl.task.labels.clocks import Times
from reldl.task.labels.syntax import quoted

_BEFORE = "reldl_before"
_ROW_GROUP = 122_880


class Arrivals(NamedTuple):
    """When each of a table's rows arrived, and the cells of the columns that came later."""

    rows: Times
    cells: Mapping[str, Times]

    def renamed(self, names: Mapping[str, str]) -> "Arrivals":
        return Arrivals(self.rows, {names.get(column, column): times for column, times in self.cells.items()})


def load(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    frame: pl.DataFrame,
    arrivals: Arrivals | None,
    order: str | None,
) -> None:
    """Make a table, sorted by the column `order`. With `arrivals`, it shows what `show_before` allows."""
    if arrivals is None:
        _create(connection, name, frame, order)
    else:
        times = {"reldl time": arrivals.rows}
        times |= {f"reldl time of {column}": arrived for column, arrived in arrivals.cells.items()}
        _create(connection, f"reldl rows of {name}", frame.hstack(pl.DataFrame(times)), order)
        columns = [
            _held_back(column) if column.name in arrivals.cells else quoted(column.name) for column in frame
        ]
        connection.sql(
            f"CREATE VIEW {quoted(name)} AS SELECT {', '.join(columns)} "
            f"FROM main.{quoted(f'reldl rows of {name}')} WHERE {_has_arrived('reldl time')}"
        )
    # A table named "sales.orders" can also be written as the table `orders` of the schema `sales`.
    namespace, _, table = name.partition(".")
    if namespace and table and namespace.lower() not in ("temp", "system", "memory"):
        connection.sql(f"CREATE SCHEMA IF NOT EXISTS {quoted(namespace)}")
        connection.sql(f"CREATE VIEW {quoted(namespace)}.{quoted(table)} AS FROM main.{quoted(name)}")


def show_before(connection: duckdb.DuckDBPyConnection, instant: int) -> None:
    """Show only what arrived strictly before the instant."""
    connection.sql(f"SET VARIABLE {_BEFORE} = {int(instant)}::BIGINT")


def _create(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame, order: str | None) -> None:
    # DuckDB skips whole groups of rows by their least and greatest values.
    unsorted = order and frame.height > _ROW_GROUP and not frame[order].is_sorted()
    sorting = f" ORDER BY {quoted(order)}" if order and unsorted else ""
    connection.register("reldl incoming", streamed(frame))
    connection.sql(f'CREATE TABLE {quoted(name)} AS FROM "reldl incoming"{sorting}')
    connection.unregister("reldl incoming")


def _held_back(column: pl.Series) -> str:
    """Until it arrives a cell is NULL, or the far date with which its column says "not yet"."""
    name = quoted(column.name)
    blank = "NULL"
    if column.dtype in (pl.Date, pl.Datetime):
        far = column.filter(pl.select(~is_real(pl.lit(column).cast(pl.Datetime("us")))).to_series())
        if len(far) > column.null_count():
            blank = f"'{far.max()!s}'"
    return f"CASE WHEN {_has_arrived(f'reldl time of {column.name}')} THEN {name} ELSE {blank} END AS {name}"


def _has_arrived(times: str) -> str:
    return f"{quoted(times)} < getvariable('{_BEFORE}')"

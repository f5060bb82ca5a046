"""Chinook and Northwind as they come, from every engine: one graph, and a fit with no overrides.

    python -m benchmarks.samples FOLDER

The folder holds chinook/ and northwind/ with their publishers' files. The scripts are loaded into
PostgreSQL and MariaDB servers that are started for the run.
"""

import argparse
import re
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pymysql.constants import CLIENT

import reldl
from reldl.data.snapshot.cells import as_text
from tests.servers import Server, mariadb, postgresql

WILL_BUY = """
SELECT {customer}, max({time}) >= $cutoff AS buys
FROM {orders}
WHERE {time} < $until
GROUP BY {customer}
HAVING min({time}) < $cutoff
"""
# The script itself would drop, create and enter a database of its own.
_SWITCH = re.compile(r"^(DROP DATABASE|CREATE DATABASE|USE |\\c ).*$", re.MULTILINE)


def load(server: Server, script: Path, **connect_args: int) -> str:
    """The URL of a new database filled by the script."""
    name = server.create_database()
    with server.engine(name, connect_args=connect_args).begin() as connection:
        cursor = connection.connection.cursor()
        cursor.execute(_SWITCH.sub("", script.read_text("utf-8-sig")))
        while cursor.nextset():
            pass
    return server.url(name)


def plain(name: str) -> str:
    """One engine's script spells InvoiceLine as invoice_line."""
    return name.replace("_", "").lower()


def contents(db: reldl.Database) -> tuple[dict[object, object], dict[object, np.ndarray]]:
    """The graph's structure, and its cells, with rows in key order."""
    snapshot, structure, cells = db.snapshot(), {}, {}
    orders = {}
    for table in db.schema:
        keys = snapshot.frames[table.name].with_row_index("row").sort(table.primary_key)
        orders[table.name] = keys["row"].to_numpy()
    for table in db.schema:
        name, order = plain(table.name), orders[table.name]
        structure[name, "times"] = snapshot.times(table.name)[order].tolist()
        for link in table.links:
            parents = snapshot.parents(link)[order]
            ranks = np.where(parents < 0, parents, np.argsort(orders[link.parent])[parents])
            structure[name, plain(link.name)] = plain(link.parent), ranks.tolist()
        for column, column_type in table.types.items():
            structure[name, plain(column)] = column_type.kind
            values = snapshot.frames[table.name][column]
            values = values.dt.epoch() if column_type.is_temporal else values
            cells[name, plain(column)] = as_text(values).to_numpy()[order]
    return structure, cells


def differences(first: reldl.Database, second: reldl.Database) -> Iterator[str]:
    (structure, cells), (other_structure, other_cells) = contents(first), contents(second)
    for part in sorted(structure.keys() | other_structure.keys()):
        if structure.get(part) != other_structure.get(part):
            yield f"{'.'.join(part)} differs in structure"
        elif part in cells and (unequal := cells[part] != other_cells[part]).any():
            ours, theirs = cells[part][unequal][0], other_cells[part][unequal][0]
            yield f"{'.'.join(part)}: {unequal.sum()} cells, such as {ours!r} and {theirs!r}"


def score(title: str, db: reldl.Database, entity: str, **names: str) -> None:
    start = time.perf_counter()
    model = reldl.fit(db, reldl.Task(WILL_BUY.format(**names), entity=entity, horizon="90d"))
    scores = model.predict(db)["prediction"]
    print(
        f"{title:22} AUROC {model.evaluate()['auroc']:.3f}  {scores.is_finite().sum()} of {len(scores)} "
        f"scores finite  {time.perf_counter() - start:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    chinook, northwind = folder / "chinook", folder / "northwind"
    with postgresql() as postgres, mariadb() as maria:
        sources = {
            "SQLite": chinook / "Chinook_Sqlite.sqlite",
            "PostgreSQL": load(postgres, chinook / "Chinook_PostgreSql.sql"),
            "MariaDB": load(maria, chinook / "Chinook_MySql.sql", client_flag=CLIENT.MULTI_STATEMENTS),
        }
        dbs = {engine: reldl.connect(source) for engine, source in sources.items()}
        for engine in ("PostgreSQL", "MariaDB"):
            found = list(differences(dbs["SQLite"], dbs[engine])) or ["none"]
            print(f"Chinook's differences between SQLite and {engine}:", *found, sep="\n  ")
        for engine, db in dbs.items():
            customer, day = (
                ("customer_id", "invoice_date") if engine == "PostgreSQL" else ("CustomerId", "InvoiceDate")
            )
            entity = "customer" if engine == "PostgreSQL" else "Customer"
            score(f"Chinook, {engine}", db, entity, orders="invoice", customer=customer, time=day)
        db = reldl.connect(northwind / "northwind.db")
        score("Northwind, SQLite", db, "Customers", orders="Orders", customer="CustomerID", time="OrderDate")
        db = reldl.connect(load(postgres, northwind / "northwind-postgres.sql"))
        score(
            "Northwind, PostgreSQL",
            db,
            "customers",
            orders="orders",
            customer="customer_id",
            time="order_date",
        )


if __name__ == "__main__":
    main()

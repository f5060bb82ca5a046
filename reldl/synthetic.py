"""A synthetic shop database of any size, for demos, tests and benchmarks.

The planted signal takes two hops to see: a customer whose latest order held a damaged item is far
more likely to leave. Nothing in `customers` or `orders` says which items were damaged.
"""

import sqlite3
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.errors import Error
from reldl.times import DAY, SECOND, to_instant

SCHEMA: dict[str, dict[str, Any]] = {
    "customers": {"primary_key": "customer_id", "time": "signed_up_at", "foreign_keys": {}},
    "products": {"primary_key": "product_id", "time": None, "foreign_keys": {}},
    "orders": {"primary_key": "order_id", "time": "placed_at", "foreign_keys": {"customer_id": "customers"}},
    "order_items": {
        "primary_key": "item_id",
        "time": None,
        "time_from": "order_id",
        "foreign_keys": {"order_id": "orders", "product_id": "products"},
    },
}
"""The shop's keys and clocks, in the form of `connect`'s `schema`."""

CHURN = """
SELECT customer_id, max(placed_at) < $cutoff AS churned
FROM orders
WHERE placed_at >= $cutoff - INTERVAL 30 DAY AND placed_at < $until
GROUP BY customer_id
HAVING min(placed_at) < $cutoff
"""
"""Will a customer who ordered in the last 30 days place no order within the horizon?"""

_START = to_instant("2023-01-01")
_DEPARTMENTS = ["kitchen", "garden", "toys", "books", "sports", "office"]
_ADJECTIVES = ["small", "large", "classic", "deluxe", "folding", "wooden", "steel", "bright"]
_NOUNS = ["box", "lamp", "set", "stand", "kit", "basket", "guide", "mat"]


def shop(customers: int = 2000, *, days: int = 730, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Generate the tables, about 30 rows for each customer, over `days` days from 1 January 2023.

    >>> sorted(shop(10))
    ['customers', 'order_items', 'orders', 'products']
    """
    if customers < 1 or days < 1:
        raise Error(f"A shop needs a customer and a day, not {customers} and {days}. Give positive numbers.")
    random = np.random.default_rng(seed)
    products = _products(random, 20 + int(3 * customers**0.5))
    signed_up = np.sort(random.uniform(0, days, customers))
    people = pl.DataFrame(
        {
            "customer_id": np.arange(1, customers + 1),
            "signed_up_at": _times(signed_up),
            "region": _choose(random, ["north", "south", "east", "west"], customers),
            "age": random.integers(18, 80, customers),
        }
    )
    buyers, placed, damaged = _purchases(random, signed_up, days)
    orders = pl.DataFrame(
        {
            "order_id": np.arange(1, len(buyers) + 1),
            "customer_id": buyers + 1,
            "placed_at": _times(placed),
            "channel": _choose(random, ["web", "app", "phone"], len(buyers)),
        }
    )
    return {
        "customers": people,
        "products": products,
        "orders": orders,
        "order_items": _items(random, products, damaged),
    }


def write_shop(path: str | PathLike[str], customers: int = 2000, *, days: int = 730, seed: int = 0) -> str:
    """Write `shop(...)` to a new SQLite file with its keys declared, and return the file's URL."""
    file = Path(path).absolute()
    if file.exists() or not file.parent.is_dir():
        raise Error(
            f"Cannot create {str(file)!r}. Give a path that is not yet taken, in a folder that exists."
        )
    tables = shop(customers, days=days, seed=seed)
    with closing(sqlite3.connect(file)) as connection, connection:
        for name, frame in tables.items():
            columns = ", ".join(_declaration(SCHEMA[name], column) for column in frame)
            connection.execute(f"CREATE TABLE {name} ({columns})")
            rows = frame.with_columns(pl.selectors.datetime().dt.to_string("%F %T")).iter_rows()
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", rows)
    return f"sqlite:///{file}"


def _purchases(random: np.random.Generator, signed_up: NDArray[Any], days: int) -> list[NDArray[Any]]:
    """Each order's customer, day and whether it holds a damaged item, in order of time."""
    pause = random.lognormal(np.log(12), 0.4, len(signed_up))
    active, day, rounds = np.arange(len(signed_up)), signed_up, []
    while len(active):
        day = day + random.gamma(3, pause[active] / 3)
        active, day = active[day < days], day[day < days]
        damaged = random.random(len(active)) < 0.1
        rounds.append((active, day, damaged))
        stays = random.random(len(active)) > np.where(damaged, 0.7, 0.01)
        active, day = active[stays], day[stays]
    columns = [np.concatenate(column) for column in zip(*rounds, strict=True)]
    order = np.argsort(columns[1], kind="stable")
    return [column[order] for column in columns]


def _products(random: np.random.Generator, count: int) -> pl.DataFrame:
    department = _choose(random, _DEPARTMENTS, count)
    name = _choose(random, _ADJECTIVES, count) + " " + department + " " + _choose(random, _NOUNS, count)
    price = random.lognormal(3, 0.7, count).round(2)
    return pl.DataFrame(
        {"product_id": np.arange(1, count + 1), "name": name, "department": department, "price": price}
    )


def _items(random: np.random.Generator, products: pl.DataFrame, damaged_orders: NDArray[Any]) -> pl.DataFrame:
    sizes = random.integers(1, 4, len(damaged_orders))
    orders = np.repeat(np.arange(len(sizes)), sizes)
    damaged = np.zeros(len(orders), bool)
    damaged[(sizes.cumsum() - sizes + random.integers(0, sizes))[damaged_orders]] = True
    bought = (products.height * random.random(len(orders)) ** 2).astype(int)
    quantity = random.geometric(0.7, len(orders))
    return pl.DataFrame(
        {
            "item_id": np.arange(1, len(orders) + 1),
            "order_id": orders + 1,
            "product_id": bought + 1,
            "quantity": quantity,
            "amount": (products["price"].gather(bought) * pl.Series(quantity)).round(2),
            "damaged": damaged,
        }
    )


def _choose(random: np.random.Generator, options: list[str], count: int) -> pl.Series:
    return pl.Series(options).gather(random.integers(len(options), size=count))


def _times(days: NDArray[Any]) -> pl.Series:
    return pl.Series(_START + (days * DAY // SECOND).astype(np.int64) * SECOND).cast(pl.Datetime("us"))


def _declaration(table: dict[str, Any], column: pl.Series) -> str:
    types = {
        pl.Int64: "INTEGER",
        pl.Float64: "REAL",
        pl.String: "TEXT",
        pl.Boolean: "BOOLEAN",
        pl.Datetime: "TIMESTAMP",
    }
    words = [column.name, types[column.dtype.base_type()]]
    if column.name == table["primary_key"]:
        words.append("PRIMARY KEY")
    if column.name in table["foreign_keys"]:
        words.append(f"REFERENCES {table['foreign_keys'][column.name]}")
    return " ".join(words)

"""A synthetic shop database of any size, for demos, tests and benchmarks."""

from os import PathLike
from typing import Any
from urllib.parse import quote

import numpy as np
import polars as pl

from reldl.synthetic.draws import START
from reldl.synthetic.events import chargebacks, deliveries, visits
from reldl.synthetic.live import as_stored, plan_changes
from reldl.synthetic.sales import sales
from reldl.synthetic.sqlite_file import ensure_sqlite
from reldl.utils.errors import Error
from reldl.utils.files import as_path
from reldl.utils.processes import check_process
from reldl.utils.times import DAY, Moment, to_datetime, to_instant
from reldl.utils.validation import check_count

__all__ = ["CHURN", "LIVE_SCHEMA", "SCHEMA", "live_shop", "shop", "write_shop"]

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
    "visits": {"primary_key": "visit_id", "time": "visited_at", "foreign_keys": {"customer_id": "customers"}},
    "deliveries": {
        "primary_key": "delivery_id",
        "time": "delivered_at",
        "foreign_keys": {"order_id": "orders"},
    },
    "chargebacks": {
        "primary_key": "chargeback_id",
        "time": "filed_at",
        "foreign_keys": {"order_id": "orders"},
    },
}
"""The shop's keys and time columns, in the form of `connect`'s `schema`."""

LIVE_SCHEMA: dict[str, dict[str, Any]] = SCHEMA | {
    "customers": SCHEMA["customers"] | {"known_at": {"deleted_at": "deleted_at"}},
    "orders": SCHEMA["orders"] | {"known_at": {"rating": "delivered_at"}},
    "chargebacks": SCHEMA["chargebacks"] | {"known_at": {"filed_at": "loaded_at"}},
    "plans": {
        "primary_key": "plan_id",
        "time": "valid_from",
        "foreign_keys": {"customer_id": "customers"},
        "known_at": {"valid_to": "valid_to"},
    },
}
"""The same for `live_shop`, with what becomes known late declared."""

CHURN = """
SELECT customer_id, max(placed_at) < $cutoff AS churned
FROM orders
WHERE placed_at >= $cutoff - INTERVAL 30 DAY AND placed_at < $until
GROUP BY customer_id
HAVING min(placed_at) < $cutoff
"""
"""Will a customer who ordered in the last 30 days place no order within the horizon?"""


def shop(customers: int = 2000, *, days: int = 730, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Generate the tables, about 45 rows for each customer, over `days` days from 1 January 2023.

    The shop has a signal to find: a customer whose latest order held a damaged item is far more likely to leave.

    Returns:
        Each table by its name, as `connect` takes them. The same arguments give the same rows.

    Examples:
        >>> list(shop(10))
        ['customers', 'products', 'orders', 'order_items', 'visits', 'deliveries', 'chargebacks']
    """
    check_count("seed", seed)
    if customers < 1 or days < 1:
        raise Error(f"A shop needs a customer and a day, not {customers} and {days}. Give positive numbers.")
    check_process()
    random = np.random.default_rng(seed)
    tables = sales(random, customers, days)
    end = to_datetime(START + days * DAY)
    tables["visits"] = visits(random, tables, end)
    tables["deliveries"] = deliveries(random, tables, end)
    tables["chargebacks"] = chargebacks(random, tables, end)
    return tables


def live_shop(
    customers: int = 2000, *, days: int = 730, seed: int = 0, at: Moment | None = None
) -> dict[str, pl.DataFrame]:
    """The same shop as an application keeps it: overwritten in place, soft-deleted and loaded late.

    `at` gives the database exactly as it stood at that moment, which is the true past of the final one.

    Returns:
        The tables of `shop` with more columns, and the table "plans". `LIVE_SCHEMA` is their schema.

    Examples:
        >>> live_shop(50, at="2024-01-01")["orders"].columns
        ['order_id', 'customer_id', 'placed_at', 'channel', 'rating', 'delivered_at', 'status']
    """
    tables = shop(customers, days=days, seed=seed)
    end = START + days * DAY
    tables |= plan_changes(np.random.default_rng([seed, 1]), tables)
    now = end if at is None else min(to_instant(at, "moment `at`"), end)
    return as_stored(tables, to_datetime(now))


def write_shop(path: str | PathLike[str], customers: int = 2000, *, days: int = 730, seed: int = 0) -> str:
    """Write `shop(...)` to a SQLite file with its keys declared.

    A file that already holds this very shop is left as it is, with any tables added since. Any other is refused.

    Returns:
        The file's URL.

    Examples:
        >>> url = write_shop("shop.db", 50)
        >>> reldl.connect(url).schema["orders"].primary_key
        ('order_id',)
    """
    file = as_path(path, "a file for the shop")
    ensure_sqlite(file, shop(customers, days=days, seed=seed), SCHEMA)
    return "sqlite:///" + quote(file.as_posix(), safe="/: ")

"""A database small enough to label by hand."""

from datetime import datetime, timedelta

import polars as pl

import reldl

SCHEMA = {
    "customers": {"primary_key": "id", "time": "joined", "foreign_keys": {}},
    "orders": {"primary_key": "id", "time": "placed", "foreign_keys": {"customer": "customers"}},
}
WINDOW = "placed >= $cutoff AND placed < $until"
COUNT = f"SELECT customer, count(*) FROM orders WHERE {WINDOW} GROUP BY customer"


def day(number):
    return datetime(2024, 1, 1) + timedelta(days=number)


def tables(days=100):
    """Customer 7 orders at noon every day, 3 on every fifth day, and 5 never."""
    orders = [(7, n) for n in range(days)] + [(3, n) for n in range(0, days, 5)]
    return {
        "customers": pl.DataFrame({"id": [7, 3, 5], "joined": day(-0.5), "city": ["Oslo", "Rome", "Oslo"]}),
        "orders": pl.DataFrame(
            [(i, customer, day(n + 0.5), float(n)) for i, (customer, n) in enumerate(orders)],
            ["id", "customer", "placed", "amount"],
            orient="row",
        ),
    }


def database(frames=None, **overrides):
    frames = frames or tables()
    return reldl.connect(frames, schema={x: SCHEMA.get(x, {}) | overrides.get(x, {}) for x in frames})


def labels(sql=COUNT, db=None, **options):
    return reldl.Task(sql, **{"entity": "customers", "horizon": "10d"} | options).labels(db or database())


def at(*days):
    """`cutoffs` that train at all these days but the last, which validates."""
    return {"train": [day(n) for n in days[:-1]], "val": [day(days[-1])]}

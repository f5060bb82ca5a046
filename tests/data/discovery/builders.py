"""Small databases for the tests of schemas."""

import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import polars as pl

import reldl

START = datetime(2024, 1, 1)


def days(offsets, hour=9):
    return [None if x is None else START + timedelta(days=float(x), hours=hour) for x in offsets]


def draw(values, count, seed=0):
    return np.random.default_rng(seed).choice(list(values), count).tolist()


def connect(tables, /, **options):
    return reldl.connect({name: pl.DataFrame(columns) for name, columns in tables.items()}, **options)


def links(schema):
    return {f"{link.child}.{link.name} -> {link.parent}.{'+'.join(link.references)}" for link in schema.links}


def sqlite_file(path, script, **rows):
    with closing(sqlite3.connect(path)) as session, session:
        session.executescript(script)
        for table, values in rows.items():
            session.executemany(f'INSERT INTO "{table}" VALUES ({",".join("?" * len(values[0]))})', values)
    return path


def shop():
    """40 customers who joined in the first 40 days, 200 later orders and 400 undated lines."""
    return {
        "customers": {"id": range(40), "joined": days(range(40)), "tier": draw("abc", 40)},
        "products": {"id": range(10), "price": np.linspace(1, 5, 10)},
        "orders": {
            "id": range(200),
            "customer_id": draw(range(40), 200),
            "placed_at": days(range(40, 240)),
            "note": draw(["gift", "rush"], 200),
        },
        "lines": {
            "order_id": [*range(200)] * 2,
            "product_id": draw(range(10), 400),
            "quantity": [1, 2] * 200,
        },
    }

"""A library whose readers keep to one genre, and borrow one favourite again and again."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

import reldl

GENRES = ["crime", "poetry", "travel", "history"]
SCHEMA = {
    "readers": {"primary_key": "reader_id", "time": "joined_at", "foreign_keys": {}},
    "books": {"primary_key": "isbn", "time": "added_at", "foreign_keys": {}, "keep": ["genre"]},
    "loans": {"primary_key": None, "time": "at", "foreign_keys": {"reader_id": "readers", "isbn": "books"}},
}
SQL = "SELECT reader_id, list(isbn) FROM loans WHERE loans.at >= $cutoff AND loans.at < $until GROUP BY 1"
QUICK = reldl.GNN(channels=16, neighbors=(2,), max_steps=60, batch_size=32, learning_rate=0.02, dropout=0)


def day(number):
    return datetime(2024, 1, 1) + timedelta(days=number)


def task(sql=SQL, **options):
    return reldl.Task(sql, **{"entity": "readers", "horizon": "10d", "target": "books", "k": 5} | options)


def frames(readers=60, books=240, loans=2400):
    random = np.random.default_rng(0)
    who = random.integers(readers, size=loans)
    what = np.where(random.random(loans) < 0.3, who, 4 * random.integers(books // 4, size=loans) + who % 4)
    return {
        "readers": pl.DataFrame(
            {"reader_id": range(readers), "joined_at": day(-1), "likes": GENRES * (readers // 4)}
        ),
        "books": pl.DataFrame(
            {"isbn": [f"b{i}" for i in range(books)], "added_at": day(-1), "genre": GENRES * (books // 4)}
        ),
        "loans": pl.DataFrame(
            {
                "reader_id": who,
                "isbn": [f"b{i}" for i in what],
                "at": [day(x) for x in random.uniform(0, 80.5, loans)],
            }
        ),
    }


def connect(tables=None, schema=SCHEMA):
    return reldl.connect(tables or frames(), schema=schema)

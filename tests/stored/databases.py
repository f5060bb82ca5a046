"""The databases of the stored models, with every type of column and every option of a schema.

Their rows are stored too, in `data/`, since a later NumPy may draw other numbers.
"""

from datetime import datetime
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import reldl

DATA = Path(__file__).parent / "data"
DAYS = 360
_START = np.datetime64(datetime(2023, 1, 1), "us")
_COLOURS = ["red", "green", "blue", "grey"]
_WORDS = ["quiet", "loud", "small", "large", "café", "garden", "office", "winter", "summer", "travel"]

_PROFILE = {"age": "number", "region": "category", "tags": "list", "bio": "text", "taste": "vector"}
SIMPLE_SHOP = {
    "customers": {
        "primary_key": "customer_id",
        "foreign_keys": {},
        "time": "joined_at",
        "ignore": ["referrer_id", "zip", "legacy_code"],
        "types": _PROFILE | {"born": "date(%d/%m/%Y)"},
    },
    "orders": {
        "primary_key": "order_id",
        "foreign_keys": {"customer_id": "customers", "product_id": "products"},
        "time": "placed_at",
        "ignore": ["store_id", "rating", "delivered_at"],
        "types": {"amount": "number", "channel": "category", "extras": "list", "note": "text"},
    },
    "products": {
        "primary_key": "product_id",
        "foreign_keys": {},
        "time": None,
        "types": {"price": "number", "colour": "category", "labels": "list", "name": "text"},
    },
}
WHOLE_SHOP = {
    "customers": SIMPLE_SHOP["customers"]
    | {
        "foreign_keys": {"referrer_id": "customers"},
        "ignore": [],
        "keep": ["age"],
        "types": SIMPLE_SHOP["customers"]["types"] | {"zip": "category", "legacy_code": "category"},
    },
    "orders": SIMPLE_SHOP["orders"]
    | {
        "foreign_keys": SIMPLE_SHOP["orders"]["foreign_keys"] | {"store_id": "stores"},
        "ignore": [],
        "known_at": {"rating": "delivered_at"},
        "types": SIMPLE_SHOP["orders"]["types"] | {"rating": "number"},
    },
    "products": SIMPLE_SHOP["products"],
    "stores": {"primary_key": "store_id", "derived": True},
    "lines": {
        "primary_key": ["order_id", "line"],
        "foreign_keys": {"order_id": "orders", "sku": {"table": "products", "references": "sku"}},
        "time_from": "order_id",
        "types": {"quantity": "number"},
    },
    "returns": {
        "primary_key": "return_id",
        "foreign_keys": {"returned": {"columns": ["order_id", "line"], "table": "lines"}},
        "time": "returned_at",
        "delay": "2d",
        "types": {"returned_at": "time(s)", "refund": "number", "scan": "unused"},
    },
}
LINKED_SHOP = SIMPLE_SHOP | {
    "customers": SIMPLE_SHOP["customers"]
    | {
        "shared": ["region", ["region", "age"], "tags"],
        "nearest": {"columns": ["age", "born", "region", "tags", "taste"], "k": 3, "threshold": 0.2},
    },
    "products": SIMPLE_SHOP["products"] | {"shared": "colour", "nearest": {"k": 2}},
}


@cache
def connect(name):
    """The database as a user would open it to score: the model brings its own schema."""
    return reldl.connect(DATA / name)


def shop(schema, **options):
    tables = [name for name, table in schema.items() if not table.get("derived")]
    return reldl.connect(DATA / "shop", schema=schema, tables=tables, **options)


def people(columns, **declared):
    """One table with no key and no time, of which only `columns` are read."""
    types = {name: kind for name, kind in _PROFILE.items() if name in columns}
    schema = {"people": {"primary_key": None, "time": None, "types": types, **declared}}
    return reldl.connect(DATA / "people", schema=schema, tables={"people": columns})


def payments():
    """One table with a time, and so many rows that its nearest neighbours are searched in cells."""
    declared = {"time": "paid_on", "types": {"device": "category"}, "shared": "device"}
    nearest = {"columns": ["size", "distance"], "k": 2}
    return reldl.connect(DATA / "payments", schema={"payments": declared | {"nearest": nearest}})


def write_missing():
    """Write the databases that are not stored yet. Stored rows never change."""
    draws = {"shop": _shop, "people": _people, "payments": _payments, "readings": _readings}
    for name, draw in draws.items():
        if (DATA / name).exists():
            continue
        (DATA / name).mkdir(parents=True)
        for table, columns in draw(np.random.default_rng(0)).items():
            frame = pl.DataFrame(columns, nan_to_null=True)
            frame.write_parquet(DATA / name / f"{table}.parquet", compression_level=19)


def _shop(random):
    count = 90
    joined = random.uniform(0, DAYS / 2, count)
    customers = _profiles(random, count) | {
        "customer_id": np.arange(count),
        "joined_at": _times(joined),
        "referrer_id": [
            int(random.choice(np.flatnonzero(joined <= day))) if day > 20 else None for day in joined
        ],
        "born": [f"{13 + i % 15}/{1 + i % 12:02}/{1960 + i % 40}" for i in range(count)],
        "zip": random.choice(["01234", "00501", "90210"], count),
        "legacy_code": random.choice(["01", "001", "7"], count),
    }
    products = {
        "product_id": np.arange(20),
        "sku": [f"sku-{i}" for i in range(20)],
        "price": random.uniform(2, 40, 20).round(),
        "colour": random.choice(_COLOURS, 20),
        "labels": _lists(random, 20),
        "name": _texts(random, 20),
    }
    appetites = np.exp(1.5 * customers["taste"][:, 0]) * (DAYS - joined)
    buyers = random.choice(count, 1400, p=appetites / appetites.sum())
    placed = random.uniform(joined[buyers], DAYS)
    delivered = placed + random.uniform(1, 9, len(buyers))
    delivered[delivered > DAYS] = np.nan
    bought = (buyers + random.geometric(0.4, len(buyers))) % 20
    orders = {
        "order_id": np.arange(len(buyers)),
        "customer_id": buyers,
        "product_id": bought,
        "store_id": (buyers + random.integers(0, 2, len(buyers))) % 5,
        "placed_at": _times(placed),
        "delivered_at": _times(delivered),
        "rating": np.where(np.isnan(delivered), np.nan, random.integers(1, 6, len(buyers))),
        "amount": _with_gaps(random, products["price"][bought] * random.integers(1, 4, len(buyers))),
        "channel": np.array(["web", "app", "=till"])[(buyers + (random.random(len(buyers)) < 0.2)) % 3],
        "extras": _lists(random, len(buyers)),
        "note": _texts(random, len(buyers)),
    }
    lines = {
        "order_id": np.repeat(orders["order_id"][::3], 2),
        "line": np.tile([1, 2], len(buyers[::3])),
        "sku": random.choice(products["sku"], 2 * len(buyers[::3])),
        "quantity": random.integers(1, 5, 2 * len(buyers[::3])),
    }
    returned = np.flatnonzero(placed[lines["order_id"]] < DAYS - 3)[::5]
    returns = {
        "return_id": np.arange(len(returned)),
        "order_id": lines["order_id"][returned],
        "line": lines["line"][returned],
        "returned_at": _times(placed[lines["order_id"][returned]] + 3).astype("datetime64[s]").astype(int),
        "refund": random.integers(1, 50, len(returned)),
        "scan": random.integers(0, 9, len(returned)),
    }
    return {
        "customers": customers,
        "products": products,
        "orders": orders,
        "lines": lines,
        "returns": returns,
    }


def _people(random):
    count = 160
    columns = _profiles(random, count)
    signal = np.nan_to_num(columns["age"] - 45) / 15 + (columns["region"] == "red")
    signal += random.normal(0, 0.3, count)
    labels = {
        "answer": np.where(signal > 0.3, "Yes", "No"),
        "grade": np.digitize(signal, [-0.3, 0.8]) * 10,
        "income": (100 + 20 * signal).round(1),
    }
    return {"people": columns | labels}


def _payments(random):
    count = 26_000
    size = random.integers(0, 60, count)
    columns = {
        "paid_on": _times(np.sort(random.integers(0, DAYS, count))),
        "device": random.integers(0, 40, count),
        "size": size,
        "distance": random.integers(0, 60, count),
    }
    fraud = (size + random.normal(0, 10, count) > 40).astype(float)
    return {"payments": columns | {"fraud": np.where(np.arange(count) % 50, np.nan, fraud)}}


def _readings(random):
    """Numbers that float32 would blur."""
    noise = random.normal(size=(3, 120))
    columns = {"shifted": 5e13 + noise[0], "huge": 1e200 * noise[1], "both": 1e-60 * (noise[2] - 1e9)}
    return {"readings": columns | {"outcome": noise.sum(0) + random.normal(size=120)}}


def _profiles(random, count):
    return {
        "age": _with_gaps(random, random.integers(18, 70, count)),
        "region": random.choice(_COLOURS, count),
        "tags": _lists(random, count),
        "bio": _texts(random, count),
        "taste": random.normal(0, 0.6, (count, 3)).round(1),
    }


def _times(days):
    return _START + (days * 24 * 60).astype("timedelta64[m]")


def _with_gaps(random, numbers):
    return np.where(random.random(len(numbers)) < 0.1, np.nan, numbers)


def _lists(random, count):
    return [
        random.choice(_WORDS[:5], length, replace=False).tolist() for length in random.integers(0, 3, count)
    ]


def _texts(random, count):
    return [" ".join(random.choice(_WORDS, length)) or None for length in random.integers(0, 4, count)]

"""A database full of strong and innocent predictors, and leaks to plant in it under names that say nothing."""

from datetime import datetime
from functools import cache

import numpy as np
import polars as pl

import reldl

DAYS = 600
SCHEMA = {
    "customers": {"primary_key": "id", "time": "joined", "foreign_keys": {}},
    "orders": {"primary_key": "id", "time": "placed", "foreign_keys": {"customer": "customers"}},
    **{
        name: {"primary_key": None, "time": "at", "foreign_keys": {"order": "orders"}}
        for name in ("shipments", "returns", "payments")
    },
}
CHURN = reldl.Task(
    """SELECT customer, max(placed) < $cutoff FROM orders
    WHERE placed >= $cutoff - INTERVAL 60 DAY AND placed < $until GROUP BY customer HAVING min(placed) < $cutoff""",
    entity="customers",
    horizon="60d",
)


def moments(days):
    """Days as times; null for NaN and from the end of the data on."""
    days = pl.Series(np.asarray(days, float)).fill_nan(None)
    seconds = pl.select(pl.when(days < DAYS).then(days * 86_400)).to_series().cast(pl.Int64)
    return datetime(2022, 1, 1) + (seconds * 1_000_000).cast(pl.Duration("us"))


def as_days(column):
    return (pl.col(column) - datetime(2022, 1, 1)).dt.total_seconds() / 86_400


@cache
def market(joining=DAYS, size=800, seed=0):
    """Customers join over the first `joining` days."""
    random = np.random.default_rng(seed)
    joined, wealth = random.uniform(0, joining, size), random.normal(size=size)
    premium, business, taste = random.random(size) < 0.5, random.random(size) < 0.3, random.normal(size=size)
    stay = np.minimum(random.exponential(np.where(premium, 3000, 200)), DAYS - joined)
    customer = np.repeat(
        np.arange(size), random.poisson(stay / 40 * np.exp(0.7 * wealth) * (1 + 3 * business))
    )
    count = len(customer)
    placed = joined[customer] + random.random(count) * stay[customer]
    amount = np.exp(3 + 0.6 * taste[customer] + 0.3 * random.normal(size=count)).round(2)
    posted, express, clothes = (random.random(count) < share for share in (0.7, 0.5, 0.15))
    parts = np.where(random.random(count) < 0.8, 1, random.integers(2, 5, count))
    customers = {
        "id": np.arange(size),
        "joined": moments(joined),
        "income": np.exp(10 + wealth).round(),
        "plan": np.where(premium, "premium", "basic"),
        "segment": np.where(business, "business", "private"),
        "credit_score": (600 + 50 * wealth + 20 * random.normal(size=size)).round(),
        "budget": np.exp(3 + 0.6 * taste).round(2),
    }
    orders = {
        "id": np.arange(count),
        "customer": customer,
        "placed": moments(placed),
        "total": amount,
        "mode": np.where(posted, "post", "pickup"),
        "carrier": np.where(express, "air", "road"),
        "goods": np.where(clothes, "clothes", "other"),
        "instalments": parts,
        "channel": random.choice(["web", "app", "phone"], count),
    }

    def events(rows, lags, **columns):
        return pl.DataFrame({"order": rows, "at": moments(placed[rows] + lags), **columns}).drop_nulls()

    shipped, payer = np.flatnonzero(posted), np.repeat(np.arange(count), parts)
    returned = np.flatnonzero(random.random(count) < np.where(clothes, 0.8, 0.02))
    nth = np.arange(len(payer)) - np.searchsorted(payer, payer)
    return {
        "customers": pl.DataFrame(customers),
        "orders": pl.DataFrame(orders),
        "shipments": events(shipped, np.where(express[shipped], 1, 5) + 2 * random.random(len(shipped))),
        "returns": events(returned, random.uniform(8, 25, len(returned))),
        "payments": events(payer, 30 * nth + random.uniform(3, 10, len(payer)), paid=(amount / parts)[payer]),
    }


def with_customer_columns(tables, **columns):
    """Add expressions over `n`, `spent`, `mean`, `last` (a day), `recent` and the last order's `id` and `channel`."""
    facts = (
        tables["orders"]
        .sort("placed")
        .group_by("customer")
        .agg(
            n=pl.len(),
            spent=pl.sum("total"),
            mean=pl.mean("total"),
            least=pl.min("total"),
            spread=pl.std("total"),
            last=as_days("placed").max(),
            recent=(as_days("placed") > DAYS - 60).sum(),
            last_id=pl.last("id"),
            channel=pl.last("channel"),
            phoned=(pl.col("channel") == "phone").sum(),
        )
    )
    known = tables["customers"].join(
        facts, left_on="id", right_on="customer", how="left", maintain_order="left"
    )
    known = known.with_columns(
        pl.col("n", "spent", "recent", "phoned").fill_null(0).cast(pl.Float64), jitter=_jitter(known)
    )
    return tables | {"customers": tables["customers"].hstack(known.select(**columns))}


def with_order_columns(tables, **columns):
    """Add expressions over the times `shipped` and `returned` and the customer's `next` order."""
    known = tables["orders"]
    for table, name in (("shipments", "shipped"), ("returns", "returned")):
        times = tables[table].select(pl.col("order").alias("id"), pl.col("at").alias(name))
        known = known.join(times, "id", "left", maintain_order="left")
    known = known.with_columns(
        next=pl.col("placed").shift(-1).over("customer", order_by="placed"), jitter=_jitter(known)
    )
    return tables | {"orders": tables["orders"].hstack(known.select(**columns))}


def _jitter(frame):
    return pl.Series(np.random.default_rng(1).normal(size=frame.height))


def left_out(tables, task=None, **overrides):
    """The columns that the audit leaves out, as `table.column`."""
    schema = {name: SCHEMA.get(name, {}) | overrides.get(name, {}) for name in tables}
    audit = (
        reldl.connect(tables, schema=schema).audit(task).filter(pl.col("reason").str.starts_with("Left out"))
    )
    return {f"{table}.{column}" for table, column in audit["table", "column"].rows()}

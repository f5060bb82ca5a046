"""The shop as an application stores it at one moment, worked out from everything that ever happens."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from reldl.synthetic.draws import after, choose
from reldl.synthetic.events import Tables


def plan_changes(random: np.random.Generator, tables: Tables) -> Tables:
    """Add when accounts are deleted, what deliveries are rated, when chargebacks load and how plans change."""
    customers = tables["customers"]
    orders = tables["orders"]
    chargebacks = tables["chargebacks"]
    count = customers.height
    signed_up = customers["signed_up_at"]

    last_orders = orders.group_by("customer_id").agg(pl.max("placed_at"))
    last_order = customers.join(last_orders, "customer_id", "left", maintain_order="left")["placed_at"]
    deleted_at = after(last_order.fill_null(signed_up), random.uniform(45, 120, count))
    plans = _plans(random, customers)
    is_deleted = pl.Series(random.random(count) < 0.3)

    damaged_orders = tables["order_items"].filter("damaged")["order_id"]
    is_damaged = orders["order_id"].is_in(damaged_orders.implode()).to_numpy()
    ratings = random.integers(3, 6, orders.height) - np.where(is_damaged, 2, 0)
    loaded_at = after(chargebacks["filed_at"], random.uniform(1, 10, chargebacks.height))
    return {
        "customers": customers.with_columns(deleted_at=pl.when(is_deleted).then(deleted_at)),
        "orders": orders.with_columns(rating=ratings),
        "chargebacks": chargebacks.with_columns(loaded_at=loaded_at),
        "plans": plans,
    }


def _plans(random: np.random.Generator, customers: pl.DataFrame) -> pl.DataFrame:
    """Each customer has one plan from signing up, and later a second that never ends."""
    count = customers.height
    signed_up = customers["signed_up_at"]
    switched = after(signed_up, random.uniform(20, 500, count))
    periods = []
    for start, stop in ((signed_up, switched), (switched, switched.clear(count))):
        plan = choose(random, ["basic", "plus"], count)
        periods.append(customers.select("customer_id", plan=plan, valid_from=start, valid_to=stop))
    plans = pl.concat(periods).sort("valid_from", maintain_order=True)
    return plans.select(pl.int_range(1, pl.len() + 1).alias("plan_id"), pl.all())


def as_stored(tables: Tables, now: datetime) -> Tables:
    """The rows that exist by `now`, with the values that they then have."""

    def so_far(table: str, time_column: str) -> pl.DataFrame:
        return tables[table].filter(pl.col(time_column) < now)

    def if_past(column: str) -> pl.Expr:
        return pl.when(pl.col(column) < now).then(column)

    customers = so_far("customers", "signed_up_at").with_columns(if_past("deleted_at"))
    deliveries = so_far("deliveries", "delivered_at")
    orders = so_far("orders", "placed_at")
    items = tables["order_items"].join(
        orders["order_id", "customer_id", "placed_at"], "order_id", maintain_order="left"
    )
    delivered = pl.col("delivered_at").is_not_null()
    orders = orders.join(deliveries["order_id", "delivered_at"], "order_id", "left", maintain_order="left")
    orders = orders.with_columns(
        rating=pl.when(delivered).then("rating"),
        status=pl.when(delivered).then(pl.lit("delivered")).otherwise(pl.lit("placed")),
    )
    plans = so_far("plans", "valid_from").with_columns(if_past("valid_to"))
    return {
        "customers": _with_totals(customers, items, now),
        "products": tables["products"],
        "orders": orders,
        "order_items": items.drop("customer_id", "placed_at"),
        "visits": so_far("visits", "visited_at"),
        "deliveries": deliveries,
        "chargebacks": so_far("chargebacks", "loaded_at"),
        "plans": plans.with_columns(is_current=pl.col("valid_to").is_null()),
    }


def _with_totals(customers: pl.DataFrame, items: pl.DataFrame, now: datetime) -> pl.DataFrame:
    totals = items.group_by("customer_id").agg(
        order_count=pl.col("order_id").n_unique().cast(pl.Int64),
        lifetime_value=pl.sum("amount").round(2),
        last_order_at=pl.max("placed_at"),
    )
    lapsed = pl.coalesce("last_order_at", "signed_up_at") < now - timedelta(days=45)
    return (
        customers.join(totals, "customer_id", "left", maintain_order="left")
        .with_columns(pl.col("order_count", "lifetime_value").fill_null(0))
        .with_columns(
            tier=pl.when(pl.col("lifetime_value") > 600).then(pl.lit("gold")).otherwise(pl.lit("standard")),
            status=pl.when(lapsed).then(pl.lit("lapsed")).otherwise(pl.lit("active")),
        )
    )

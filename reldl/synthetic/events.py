"""What happens around orders. None of it says which items were damaged, or who has left."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from reldl.synthetic.draws import after, choose

Tables = dict[str, pl.DataFrame]


def visits(random: np.random.Generator, tables: Tables, end: datetime) -> pl.DataFrame:
    """Everyone browses now and then. A visit that ends in an order has more pages, and comes more often from email."""
    customers = tables["customers"]
    orders = tables["orders"]
    browsers = customers[random.integers(customers.height, size=3 * customers.height)]
    days_left = ((end - browsers["signed_up_at"]) / timedelta(days=1)).to_numpy()
    buyers = orders.filter(random.random(orders.height) < 0.25)
    browsed = browsers.select(
        "customer_id",
        visited_at=after(browsers["signed_up_at"], random.random(browsers.height) * days_left),
        source=choose(random, ["search", "search", "social", "social", "email"], browsers.height),
        pages=1 + random.poisson(2, browsers.height),
    )
    bought = buyers.select(
        "customer_id",
        visited_at=after(buyers["placed_at"], -random.uniform(0.002, 0.02, buyers.height)),
        source=choose(random, ["search", "social", "email", "email"], buyers.height),
        pages=1 + random.poisson(5, buyers.height),
    )
    return _numbered(pl.concat([browsed, bought]), "visit_id", "visited_at", end)


def deliveries(random: np.random.Generator, tables: Tables, end: datetime) -> pl.DataFrame:
    """Orders take longer to reach the north, and longer still if they hold something for the garden."""
    orders = tables["orders"]
    north = (tables["customers"]["region"] == "north").gather(orders["customer_id"] - 1).to_numpy()
    is_for_garden = tables["products"]["department"] == "garden"
    bulky = _per_order(tables, is_for_garden.gather(tables["order_items"]["product_id"] - 1)) > 0
    days = random.gamma(8, (2.5 + 1.5 * north + 2.5 * bulky) / 8)
    arrived = orders.select("order_id", delivered_at=after(orders["placed_at"], days))
    return _numbered(arrived, "delivery_id", "delivered_at", end)


def chargebacks(random: np.random.Generator, tables: Tables, end: datetime) -> pl.DataFrame:
    """Fraud favours costly orders and the phone, and comes to light within four weeks."""
    orders = tables["orders"]
    totals = _per_order(tables, tables["order_items"]["amount"])
    odds = 0.01 * (totals / 60) ** 1.5 * np.where(orders["channel"] == "phone", 6, 1)
    frauds = orders.filter(random.random(orders.height) < odds / (1 + odds))
    filed = frauds.select(
        "order_id", filed_at=after(frauds["placed_at"], random.uniform(5, 28, frauds.height))
    )
    return _numbered(filed, "chargeback_id", "filed_at", end)


def _per_order(tables: Tables, of_items: pl.Series) -> np.ndarray:
    orders = tables["order_items"]["order_id"].to_numpy() - 1
    return np.bincount(orders, of_items.to_numpy(), tables["orders"].height)


def _numbered(rows: pl.DataFrame, key: str, time_column: str, end: datetime) -> pl.DataFrame:
    happened = rows.filter(pl.col(time_column) < end).sort(time_column, maintain_order=True)
    return happened.select(pl.int_range(1, pl.len() + 1).alias(key), pl.all())

"""A small synthetic shop, and quick ways to fit on it."""

from functools import cache

import reldl
from reldl import synthetic

TABLES = ("customers", "products", "orders", "order_items")
SCHEMA = {name: synthetic.SCHEMA[name] for name in TABLES}
CHURN = reldl.Task(synthetic.CHURN, entity="customers", horizon="30d")
SPEND = """
SELECT customer_id, coalesce(sum(amount) FILTER (WHERE placed_at >= $cutoff), 0)
FROM orders JOIN order_items USING (order_id)
WHERE placed_at >= $cutoff - INTERVAL 90 DAY AND placed_at < $until
GROUP BY customer_id HAVING min(placed_at) < $cutoff
"""
QUICK = reldl.GNN(channels=8, max_steps=20)


@cache
def frames(customers=1000):
    tables = synthetic.shop(customers, days=365)
    return {name: tables[name] for name in TABLES}


@cache
def database(customers=1000):
    return reldl.connect(frames(customers), schema=SCHEMA)


@cache
def churn_model():
    return reldl.fit(database(), CHURN)

"""Databases that are hard to draw."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

import reldl

NAMES = """
regions countries currencies warehouses carriers departments employees suppliers brands categories
products customers addresses campaigns coupons stores price_lists purchase_orders orders subscriptions
invoices shipments payments refunds order_lines returns reviews support_tickets ticket_messages page_views
stock_movements shipment_scans invoice_lines loyalty_points email_sends gift_cards wishlists price_changes
customer_marketing_consent_change_history audit_log
""".split()  # noqa: SIM905


@cache
def wide_database(rows=60):
    """Forty tables with random links, among them a self-reference, a cycle and a table with none."""
    random, frames, schema = np.random.default_rng(0), {}, {}
    for i, name in enumerate(NAMES):
        count = random.integers(1, 4) if 3 < i < len(NAMES) - 1 else 0
        links = {f"{x}_id": str(x) for x in random.choice(NAMES[max(i - 24, 0) : min(i, 24)] or NAMES, count)}
        links |= {"employees": {"manager": "employees"}, "regions": {"head": "countries"}}.get(name, {})
        links |= {"region": "regions"} if name == "countries" else {}
        links |= {"customers_id": "customers"} if name == "orders" else {}
        columns = {"id": np.arange(rows), "amount": random.random(rows), "note": ["-"] * rows}
        columns |= {column: random.integers(0, rows, rows) for column in links}
        if i >= 17:
            columns["created_at"] = [datetime(2024, 1, 1) + timedelta(x) for x in 300 * random.random(rows)]
        frames[name] = pl.DataFrame(columns)
        schema[name] = {
            "primary_key": "id",
            "foreign_keys": links,
            "time": "created_at" if i >= 17 else None,
            "ignore": ["note"] * (i % 5 == 0),
        }
    return reldl.connect(frames, schema=schema)


HOSTILE = "<script>document.title='x'</script><img src=x>\"&"
_QUOTED = '"' + HOSTILE.replace('"', '""') + '"'
HOSTILE_TASK = reldl.Task(
    f"""SELECT person, max({_QUOTED}) FROM events -- </pre><script>
    WHERE happened >= $cutoff AND happened < $until GROUP BY person""",
    entity=HOSTILE,
    horizon="30d",
)


@cache
def hostile_database():
    """With markup for a table's name, a column's name, a key and a class."""
    random, count = np.random.default_rng(0), 1500
    people = [HOSTILE, *(f"p{i}" for i in range(99))]
    events = {
        "person": [HOSTILE, *random.choice(people, count - 1)],
        "happened": [datetime(2024, 1, 1) + timedelta(x) for x in (290, *300 * random.random(count - 1))],
        HOSTILE: random.choice([HOSTILE, "1st", "2nd"], count),
    }
    schema = {
        HOSTILE: {"primary_key": "id", "time": None},
        "events": {"primary_key": None, "time": "happened", "foreign_keys": {"person": HOSTILE}},
    }
    return reldl.connect(
        {HOSTILE: pl.DataFrame({"id": people}), "events": pl.DataFrame(events)}, schema=schema
    )


@cache
def hostile_model():
    return reldl.fit(hostile_database(), HOSTILE_TASK, model=reldl.Trees(max_rounds=30))

"""From a company's database, with nothing prepared, to scores back in it."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import reldl
from tests.connectors.server_support import MARIADB_TYPES, POSTGRESQL_TYPES
from tests.connectors.support import ENGINES, create
from tests.data.discovery.builders import days, draw
from tests.servers import PASSWORD

CUSTOMERS = 40
WILL_BUY = reldl.Task(
    """
    SELECT buyer, max(placed_at) >= $cutoff FROM orders
    WHERE placed_at < $until GROUP BY buyer HAVING min(placed_at) < $cutoff
    """,
    entity="customers",
    horizon="10d",
)
QUICK = reldl.GNN(channels=8, max_steps=10)


def insert(table, rows):
    return f"INSERT INTO {table} VALUES " + ", ".join(f"({', '.join(map(str, row))})" for row in rows)


def shop(kind, request, folder, odd_types=None):
    """No key is declared. Customers have one more column for each of the `odd_types`."""
    database, odd_types = create(kind, request, folder), odd_types or {}
    if kind == "postgresql":
        database.run("CREATE TYPE mood AS ENUM ('glad')", "CREATE DOMAIN moment AS timestamp")
    odd_columns = "".join(f', "c {name}" {name}' for name in odd_types)
    customers = [
        [10 * i, repr("ab"[i % 2]), i / 4, *([*cells, "NULL", "NULL"][i % 3] for cells in odd_types.values())]
        for i in range(CUSTOMERS)
    ]
    buyers = draw(range(0, 10 * CUSTOMERS, 10), 400)
    moments = (f"'{moment}'" for moment in days(np.arange(400) / 4))
    database.run(
        f"CREATE TABLE customers (id INTEGER, tier VARCHAR(9), credit DECIMAL(8, 2){odd_columns})",
        f"CREATE TABLE orders (buyer INTEGER, placed_at {'DATETIME' if kind == 'mariadb' else 'TIMESTAMP'})",
        insert("customers", customers),
        insert("orders", zip(buyers, moments, strict=True)),
    )
    return database


@pytest.fixture(scope="module")
def reference(request, tmp_path_factory):
    """A model fitted on SQLite, and its scores there."""
    db = reldl.connect(shop("sqlite", request, tmp_path_factory.mktemp("shop")).source)
    model = reldl.fit(db, WILL_BUY, model=QUICK)
    return model, model.predict(db).sort("id")


@pytest.mark.parametrize("kind", ENGINES)
def test_a_model_scores_every_engine_alike_and_its_scores_there_are_no_input(
    kind, reference, request, tmp_path
):
    (model, expected), source = reference, shop(kind, request, tmp_path).source
    before = reldl.connect(source).schema
    scores = model.predict(reldl.connect(source)).sort("id")
    assert expected["prediction"].n_unique() > CUSTOMERS / 2
    np.testing.assert_allclose(scores["prediction"], expected["prediction"], atol=1e-5)
    reldl.write(scores, source, "customer_scores")
    assert reldl.connect(source).schema == before


@pytest.mark.parametrize(("kind", "types"), [("postgresql", POSTGRESQL_TYPES), ("mariadb", MARIADB_TYPES)])
@pytest.mark.slow
def test_odd_types_are_used_or_left_out_with_a_reason_and_no_password_is_saved(
    kind, types, request, tmp_path
):
    source = shop(kind, request, tmp_path, types).source
    # Their gaps fall on the same rows, which the audit would take for later knowledge.
    db = reldl.connect(source, schema={"customers": {"time": None, "keep": [f"c {name}" for name in types]}})
    reldl.fit(db, WILL_BUY).save(tmp_path / "model")
    model = reldl.load(tmp_path / "model")
    assert model.predict(reldl.connect(source))["prediction"].is_finite().sum() == CUSTOMERS
    audit = model.audit().filter(pl.col("column").str.starts_with("c "))
    assert audit.height == len(types) < 2 * audit["used"].sum()
    assert audit.filter(used=False)["reason"].str.len_chars().min() > 10

    db.schema.save(tmp_path / "schema.yaml")
    saved = (tmp_path / "model").read_bytes()
    assert b"placed_at" in saved
    assert PASSWORD.split()[0].encode() not in saved + (tmp_path / "schema.yaml").read_bytes()


@pytest.mark.parametrize("kind", ["postgresql", "duckdb", "sqlite"])
def test_infinity_is_later_than_every_cutoff_in_label_sql(kind, request, tmp_path):
    database = shop(kind, request, tmp_path)
    ends = ["'infinity'", "'2024-01-15 08:00'", "'-infinity'"]
    database.run(
        "CREATE TABLE plans (customer_id INTEGER, valid_from TIMESTAMP, valid_to TIMESTAMP)",
        insert("plans", [(10 * i, "'2024-01-01 08:00'", end) for i, end in enumerate(ends)]),
    )
    task = reldl.Task(
        "SELECT customer_id, valid_to > $cutoff FROM plans WHERE valid_from < $cutoff",
        entity="customers",
        horizon="10d",
        cutoffs={"train": [datetime(2024, 2, 1)], "val": [datetime(2024, 3, 1)]},
    )
    labels = task.labels(reldl.connect(database.source)).filter(split="train").sort("id")
    assert labels["label"].to_list() == [True, False, False]

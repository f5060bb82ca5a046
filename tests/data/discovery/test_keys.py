import numpy as np
import polars as pl
import pytest

import reldl
from tests.data.discovery.builders import connect, days, draw, links, shop


def test_parts_of_a_key_that_describe_a_row_are_inputs():
    titles = {
        "emp_id": sorted([*range(30)] * 3),
        "title": ["Engineer", "Senior", "Staff"] * 30,
        "line": [1, 2, 3] * 30,
        "term": [12, 24, 60] * 30,
    }
    tables = {"emps": {"id": range(30)}, "titles": titles}
    schema = connect(tables, schema={"titles": {"primary_key": list(titles)}}).schema
    assert {name: column.kind for name, column in schema.inputs("titles").items()} == {
        "term": "number",
        "title": "category",
    }
    assert connect(tables, schema=schema.to_dict()).schema == schema
    unused = {"titles": {"primary_key": list(titles), "types": {"title": "unused"}}}
    assert list(connect(tables, schema=unused).schema.inputs("titles")) == ["term"]


@pytest.mark.parametrize(("repeats", "note"), [(1, "other"), (50, None)])
def test_a_stray_duplicate_or_exact_copies_do_not_cost_a_table_its_key(repeats, note):
    tables = {name: pl.DataFrame(columns) for name, columns in shop().items()}
    again = tables["orders"].head(repeats).with_columns(note=pl.lit(note) if note else "note")
    tables["orders"] = pl.concat([tables["orders"], again])
    with pytest.warns(UserWarning, match="only the first row for each id"):
        db = reldl.connect(tables, schema={"orders": {"ignore": ["note"]}})
        assert db.schema["lines"].time_from
    task = reldl.Task("SELECT id, note = 'gift' FROM orders", entity="orders", horizon="1s")
    assert task.labels(db)["id"].is_unique().all()
    (decision,) = db.schema.decisions
    assert (
        reldl.connect(tables, schema=decision.declaration).snapshot().frames["orders"].height == 200 + repeats
    )


def test_an_id_with_many_versions_is_an_entity_that_joins_its_tables():
    versions = {"id": [*range(20)] * 2, "size": np.linspace(0, 1, 40)}
    tables = {"customers": versions, "tags": {"customer_id": draw(range(20), 50)}}
    schema = connect(tables).schema
    assert links(schema) == {
        "customers.id -> customer_id.customer_id",
        "tags.customer_id -> customer_id.customer_id",
    }
    assert links(connect(tables, schema=schema.decisions[0].declaration).schema) == {
        "tags.customer_id -> customers.id"
    }


def ratings(name="userId", ids=None):
    rng = np.random.default_rng(0)
    users = rng.choice(250, 3000, p=rng.dirichlet(np.ones(250) * 2))
    stars = rng.normal(size=250)[users] + rng.normal(size=3000) * 0.3
    cells = users if ids is None else [ids.format(user) for user in users]
    return pl.DataFrame({name: cells, "rated_at": days(np.arange(3000) / 10), "stars": stars})


@pytest.mark.parametrize(
    ("name", "ids", "is_entity"),
    [
        ("userId", None, True),
        ("kunden_nr", None, True),
        ("zq", None, True),
        ("zq", "u{:06}", True),
        ("buyer", "b{}@example.org", True),
        ("zip", "{:05}", False),
        ("zq", "{:05}", False),
        ("status_id", None, False),
        ("icd_code", "S72{:03}A", False),
        ("line_no", None, False),
        ("password", "pw{:06}x", False),
    ],
)
def test_repeated_ids_become_an_entity_but_codes_do_not(name, ids, is_entity):
    schema = reldl.connect(ratings(name, ids)).schema
    assert links(schema) == ({f"data.{name} -> {name}.{name}"} if is_entity else set())
    if is_entity:
        assert reldl.connect(ratings(name, ids), schema=schema.to_dict()).schema == schema
        (decision,) = (decision for decision in schema.decisions if "entity" in decision.reading)
        assert not reldl.connect(ratings(name, ids), schema=decision.declaration).schema.links


def test_an_id_stays_a_category_where_rows_have_no_past():
    at_once = ratings().with_columns(pl.col("rated_at").first().over("userId"))
    for frame in (at_once, ratings().drop("rated_at"), ratings().with_columns(pl.col("userId") % 30)):
        assert "userId" in reldl.connect(frame).schema.inputs("data")


@pytest.mark.parametrize("entity", ["userId", "data.userId"])
def test_a_task_may_still_name_the_column(entity):
    sql = "SELECT userId, count(*) FROM data WHERE rated_at >= $cutoff AND rated_at < $until GROUP BY 1"
    assert reldl.Task(sql, entity=entity, horizon="30d").labels(reldl.connect(ratings())).height


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")
def test_a_row_sees_its_ids_earlier_rows_in_any_file_that_has_them():
    frame = ratings().with_row_index("id")
    task = reldl.Task.from_column("stars", horizon="1s")
    model = reldl.fit(reldl.connect({"ratings": frame}), task, model="trees")
    assert model.evaluate()["rmse"] < 0.45
    scores = model.predict(reldl.connect({"ratings": frame}))
    assert model.predict(reldl.connect(frame.drop("id")))["prediction"].equals(scores["prediction"])
    with pytest.warns(reldl.StalledFeedWarning, match="history"):
        model.predict(reldl.connect(frame.tail(50)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")
def test_later_duplicates_stop_a_model_only_in_a_key_that_it_needs():
    tables = {name: pl.DataFrame(columns) for name, columns in shop().items()}
    tables["lines"] = tables["lines"].with_row_index("id")
    model = reldl.fit(reldl.connect(tables), "orders.note", model="trees")
    lines = tables["lines"].with_columns(pl.col("id") // 2)
    assert model.predict(reldl.connect(tables | {"lines": lines})).equals(
        model.predict(reldl.connect(tables))
    )
    with pytest.raises(reldl.Error, match="more than one row with id"):
        model.predict(reldl.connect(tables | {"orders": pl.concat([tables["orders"]] * 2)}))


def test_the_schemas_views_open_with_its_decisions_and_alike_ones_are_merged():
    weeks = {"week_start": days(range(0, 420, 7), hour=0), "total": np.linspace(0, 1, 60)}
    tables = {"north": weeks, "south": weeks, "staff": {"contact": ["a@example.org", "b@example.org"]}}
    db = connect(tables)
    period, private = db.schema.decisions
    assert period.tables == ("north", "south") and db.schema["south"].period
    assert not any(table.period for table in connect(tables, schema=period.declaration).schema)
    for view in (repr(db.schema), db.show().text(), str(db.show().html())):
        assert view.index("Worth checking") < view.index("north") < view.index(private.evidence)

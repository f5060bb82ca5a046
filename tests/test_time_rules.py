"""What a model may see at a cutoff, tried through the public API on the default model."""

import os
import time
from datetime import UTC, date, datetime, timedelta, timezone
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars import col, lit, when

import reldl

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")

CUTOFF = datetime(2024, 3, 2)
DAY = timedelta(days=1)
SCHEMA = {
    "customers": {"primary_key": "id"},
    "products": {"primary_key": "id"},
    "campaigns": {"primary_key": "id"},
    "orders": {"primary_key": "id", "foreign_keys": {"customer": "customers", "campaign": "campaigns"}},
    "lines": {"primary_key": None, "foreign_keys": {"order": "orders", "product": "products"}},
    "likes": {"primary_key": None, "foreign_keys": {"customer": "customers", "product": "products"}},
    "tickets": {"primary_key": None, "foreign_keys": {"customer": "customers"}},
    "payments": {
        "primary_key": None,
        "foreign_keys": {"customer": "customers"},
        "time": "dated",
        "known_at": {"dated": "loaded"},
    },
    "plans": {
        "primary_key": None,
        "foreign_keys": {"customer": "customers"},
        "known_at": {"valid_to": "valid_to"},
    },
}
CLOCKS = {
    "customers": "signed_up",
    "campaigns": "starts",
    "orders": "placed",
    "likes": "day",
    "tickets": "opened",
    "payments": "dated",
    "plans": "valid_from",
}
CHURN = """SELECT c.id, count(o.id) = 0 FROM customers c
LEFT JOIN orders o ON customer = c.id AND placed >= $cutoff AND placed < $until
WHERE signed_up < $cutoff GROUP BY c.id"""
TASK = reldl.Task(CHURN, entity="customers", horizon="14d")


@cache
def world():
    """Sixty customers from January to April 2024, all there before the cutoff."""
    random, people = np.random.default_rng(0), 60

    def times(count, days=120):
        return datetime(2024, 1, 1) + pl.Series(random.integers(days * 86_400, size=count) * 10**6).cast(
            pl.Duration("us")
        )

    def events(clock, count, **columns):
        return pl.DataFrame(
            {"customer": (people * random.random(count) ** 2).astype(int), clock: times(count), **columns}
        )

    def later(column, share=1.0):
        wait = pl.Series(random.integers(1, 9 * 86_400, 150) * 10**6).cast(pl.Duration("us"))
        return when(pl.Series(random.random(150) < share)).then(col(column) + wait)

    orders = events(
        "placed", 500, id=np.arange(500), amount=random.random(500), campaign=random.integers(2, size=500)
    )
    lines = pl.DataFrame(
        {
            "order": np.arange(900) % 500,
            "product": random.integers(8, size=900),
            "quantity": random.integers(1, 9, 900),
        }
    )
    stored = (
        orders.join(lines, left_on="id", right_on="order")
        .group_by(id="customer")
        .agg(
            last_login=pl.max("placed"),
            updated_at=pl.min("placed"),
            order_count=pl.col("id").n_unique(),
            lifetime_total=pl.sum("quantity"),
        )
    )
    customers = pl.DataFrame(
        {
            "id": np.arange(people),
            "signed_up": times(people, 30) - 30 * DAY,
            "birth_date": (times(people, 9000) - 20_000 * DAY).dt.date(),
        }
    )
    return {
        "customers": customers.join(stored, "id", "left", maintain_order="left"),
        "products": pl.DataFrame({"id": np.arange(8), "price": random.random(8)}),
        "campaigns": pl.DataFrame(
            {
                "id": [0, 1, 2],
                "starts": [datetime(2023, 12, 1, 9), datetime(2023, 12, 2, 9), CUTOFF + 3.5 * DAY],
                "discount": [0.1, 0.2, 0.9],
            }
        ),
        "orders": orders,
        "lines": lines,
        "likes": events("day", 150, product=random.integers(8, size=150)).with_columns(col("day").dt.date()),
        "tickets": events("opened", 150, urgency=random.random(150))
        .with_columns(resolved=later("opened", 0.7))
        .with_columns(
            status=when(col("resolved").is_null()).then(lit("open")).otherwise(lit("done")),
            stars=when(col("resolved").is_not_null()).then(random.integers(1, 6, 150)),
        ),
        "payments": events("dated", 150, amount=random.random(150)).with_columns(loaded=later("dated")),
        "plans": events("valid_from", 150, fee=random.random(150)).with_columns(
            valid_to=later("valid_from", 0.7)
        ),
    }


@cache
def model():
    return reldl.fit(reldl.connect(world(), schema=SCHEMA), TASK)


def scores(tables, keys=range(60), fitted=None):
    return (fitted or model()).predict(reldl.connect(tables), keys, at=CUTOFF)["prediction"].to_numpy()


@cache
def usual():
    return scores(world())


def same(ours, theirs=None):
    return np.allclose(ours, usual() if theirs is None else theirs, rtol=0, atol=1e-6)


def plus(table, tables=None, **row):
    """The tables with one more row, by default for a quiet customer."""
    tables = tables or world()
    frame = tables[table]
    row = ({"customer": 59} if "customer" in frame.columns else {}) | row
    extra = pl.DataFrame([row], schema_overrides={x: frame.schema[x] for x in row})
    return tables | {table: pl.concat([frame, extra], how="diagonal")}


def plus_order(placed, tables=None, **row):
    return plus("orders", tables, id=900, placed=placed, amount=0.5, **row)


def test_rows_added_changed_or_removed_from_the_cutoff_on():
    past = world() | {table: world()[table].filter(col(clock) < CUTOFF) for table, clock in CLOCKS.items()}
    is_past = col("order").is_in(past["orders"]["id"].implode())
    assert same(scores(past | {"lines": world()["lines"].filter(is_past)}))

    changed = world() | {
        "lines": world()["lines"].with_columns(quantity=when(is_past).then("quantity").otherwise(99))
    }
    for table in ("orders", "likes", "tickets", "payments", "plans"):
        others = when(col(CLOCKS[table]) < CUTOFF).then("customer").otherwise(59 - col("customer"))
        changed[table] = changed[table].with_columns(customer=others)
    assert same(scores(plus("customers", plus_order(CUTOFF + DAY, changed), id=60, signed_up=CUTOFF + DAY)))


def test_a_row_exactly_at_the_cutoff():
    assert same(scores(plus_order(CUTOFF)))
    assert not same(scores(plus_order(CUTOFF - timedelta(microseconds=1))))


def test_a_date_only_row_from_the_cutoffs_own_day():
    def at_noon(tables):
        return model().predict(reldl.connect(tables), [59], at=CUTOFF + DAY / 2)["prediction"]

    assert same(at_noon(plus("likes", day=date(2024, 3, 2), product=1)), at_noon(world()))
    assert not same(at_noon(plus("likes", day=date(2024, 3, 1), product=1)), at_noon(world()))


@pytest.fixture(params=["America/New_York", "Asia/Tokyo"])
def host_zone(request, monkeypatch):
    monkeypatch.setitem(os.environ, "TZ", request.param)
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_a_late_evening_in_the_west_is_the_future(host_zone):
    zoned = world() | {
        "orders": world()["orders"].with_columns(
            col("placed").dt.replace_time_zone("UTC").dt.convert_time_zone("Etc/GMT+5")
        )
    }
    evening = datetime(2024, 3, 1, 23, 30, tzinfo=timezone(timedelta(hours=-5)))
    assert same(scores(plus_order(evening.astimezone(UTC), zoned)))
    assert not same(scores(plus_order((evening - timedelta(hours=5)).astimezone(UTC), zoned)))


def test_times_in_different_units():
    tables = {name: frame.to_arrow() for name, frame in world().items()}
    for table, unit in {"orders": "s", "tickets": "ms", "payments": "ns"}.items():
        place = tables[table].column_names.index(CLOCKS[table])
        tables[table] = tables[table].set_column(
            place, CLOCKS[table], tables[table][place].cast(pa.timestamp(unit))
        )
    assert same(scores(tables))


def test_undated_lines_of_a_future_order_reached_through_the_product():
    sql = """SELECT product, count(*) FROM lines JOIN orders ON id = "order"
    WHERE placed >= $cutoff AND placed < $until GROUP BY 1"""
    tables = {name: world()[name] for name in ("products", "orders", "lines")}
    db = reldl.connect(tables, schema={"lines": SCHEMA["lines"], "orders": {"foreign_keys": {}}})
    demand = reldl.fit(db, reldl.Task(sql, entity="products", horizon="3d"))

    def with_a_line(placed):
        return scores(
            plus("lines", plus_order(placed, tables), order=900, product=1, quantity=8), range(8), demand
        )

    assert same(with_a_line(CUTOFF + DAY), scores(tables, range(8), demand))
    assert not same(with_a_line(CUTOFF - DAY), scores(tables, range(8), demand))


def test_an_old_order_that_points_at_a_later_campaign():
    unlinked = scores(plus_order(CUTOFF - DAY))
    assert same(scores(plus_order(CUTOFF - DAY, campaign=2)), unlinked)
    assert not same(scores(plus_order(CUTOFF - DAY, campaign=1)), unlinked)


def test_a_birth_date_is_never_the_clock():
    assert model().schema["customers"].time == "signed_up"
    assert model().audit().filter(column="birth_date")["used"].item()


def test_a_ticket_resolved_after_the_cutoff_looks_unresolved():
    ticket = {"opened": CUTOFF - 4 * DAY, "urgency": 0.5}
    unresolved = scores(plus("tickets", **ticket, status="open"))
    assert same(
        scores(plus("tickets", **ticket, status="done", resolved=CUTOFF + 4 * DAY, stars=5)), unresolved
    )
    assert not same(unresolved)


def test_overwritten_columns_are_no_inputs():
    overwritten = ["last_login", "updated_at", "order_count", "lifetime_total"]
    assert model().audit().filter(col("column").is_in(overwritten))["used"].to_list() == [False] * 4
    assert same(
        scores(world() | {"customers": world()["customers"].with_columns(col(overwritten).reverse())})
    )


def test_a_payment_is_hidden_until_it_is_loaded():
    assert same(scores(plus("payments", dated=CUTOFF - 3 * DAY, loaded=CUTOFF + 3 * DAY, amount=0.5)))
    assert not same(scores(plus("payments", dated=CUTOFF - 3 * DAY, loaded=CUTOFF - DAY, amount=0.5)))


def test_a_plan_is_shown_without_its_end_date():
    running, ends_later, ended = (
        scores(plus("plans", valid_from=CUTOFF - 4 * DAY, valid_to=end, fee=0.5))
        for end in (None, CUTOFF + 5 * DAY, CUTOFF - DAY)
    )
    assert same(ends_later, running)
    assert not same(running)
    assert not same(ended, running)


def test_churn_is_labelled_only_in_a_finished_window():
    start = datetime(2024, 1, 1)
    tables = {
        "customers": pl.DataFrame({"id": [1], "signed_up": [start + DAY / 2]}),
        "orders": pl.DataFrame({"id": [1], "customer": [1], "placed": [start + 20.5 * DAY]}),
        "logins": pl.DataFrame({"at": [start + 100.5 * DAY]}),
    }
    cutoffs = {"train": [start + 10 * DAY], "val": [start + 40 * DAY], "test": [start + 90 * DAY]}
    found = reldl.Task(CHURN, entity="customers", horizon="30d", cutoffs=cutoffs).labels(
        reldl.connect(tables)
    )
    assert found.select("label", "split").rows() == [(False, "train"), (True, "val")]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (CHURN.replace(" AND placed < $until", ""), r"reads past \$until"),
        (CHURN.replace("GROUP BY c.id", "GROUP BY c.id, campaign"), "returns the entity .* twice"),
    ],
)
def test_label_sql_that_breaks_the_rules(sql, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.fit(reldl.connect(world(), schema=SCHEMA), reldl.Task(sql, entity="customers", horizon="14d"))


def test_keys_renumbered_and_rows_stored_in_another_order():
    keys = pl.selectors.by_name("id", "customer", "campaign", "order", "product", require_all=False)
    tables = {
        name: frame.with_columns(keys * -7 + 9000).sample(fraction=1, shuffle=True, seed=0)
        for name, frame in world().items()
    }
    assert np.allclose(scores(tables, [9000 - 7 * key for key in range(60)]), usual(), rtol=0, atol=1e-5)


def test_test_labels_flipped():
    db = reldl.connect(world(), schema=SCHEMA)
    labels = TASK.labels(db)
    flipped = labels.with_columns(label=col("label") ^ (col("split") == "test"))
    first, second = (
        reldl.fit(db, reldl.Task.from_labels(x, entity="customers", horizon="14d")) for x in (labels, flipped)
    )
    assert np.array_equal(scores(world(), fitted=first), scores(world(), fitted=second))
    assert first.evaluate()["auroc"] == pytest.approx(1 - second.evaluate()["auroc"])


# Canaries. Each customer has one random label, and one way to learn it from the future.

PEOPLE = 600
RANDOM = np.random.default_rng(1)
BIRDS = pl.DataFrame(
    {
        "customer": np.arange(PEOPLE),
        "cutoff": [datetime(2024, 1, 10) + 10 * DAY * (i % 6) for i in range(PEOPLE)],
        "label": RANDOM.random(PEOPLE) < 0.5,
        "noise": RANDOM.random(PEOPLE),
    }
).with_columns(split=pl.Series(["train", "train", "train", "val", "test", "test"] * (PEOPLE // 6)))
MARKED = BIRDS.filter("label")
CHILD = {"primary_key": None, "time": "at", "foreign_keys": {"customer": "customers"}}


def offset(days):
    return col("cutoff") + days * DAY


def marks(days, **columns):
    """A row for each customer whose label is true, so many days from its cutoff."""
    return MARKED.select("customer", at=offset(days), **columns)


def rows(days, **columns):
    """A row for every customer."""
    return BIRDS.select("customer", at=offset(days), **columns)


def auroc(tables, schema, own=None, **options):
    customers = BIRDS.select(id="customer", at=offset(-30.5), **own or {})
    declared = {name: CHILD | schema.get(name, {}) for name in tables}
    declared["customers"] = {"primary_key": "id", "time": "at", "foreign_keys": {}} | schema.get(
        "customers", {}
    )
    task = reldl.Task.from_labels(BIRDS.drop("noise"), entity="customers", horizon="5d", **options)
    return reldl.fit(
        reldl.connect({"customers": customers, **tables}, schema=declared), task, model="trees"
    ).evaluate()["auroc"]


def assert_guarded(guarded, unguarded):
    """Chance has a standard error of 0.04 here."""
    assert abs(guarded - 0.5) < 0.13
    assert unguarded > 0.95


def test_canary_rows_from_the_cutoff_on():
    noise = rows(-3.5, x="noise")
    assert_guarded(*(auroc({"t": pl.concat([noise, marks(days, x="noise")])}, {}) for days in (0, -1e-5)))


def test_canary_dates():
    noon = BIRDS.drop("noise").with_columns(cutoff=offset(0.5))

    def run(kind):
        tables = {"customers": BIRDS.select(id="customer", at=offset(-30.5), x="noise"), "t": marks(0)}
        db = reldl.connect(tables, schema={"customers": {"time": "at"}, "t": CHILD | {"types": kind}})
        return reldl.fit(db, reldl.Task.from_labels(noon, entity="customers"), model="trees").evaluate()[
            "auroc"
        ]

    assert_guarded(run({}), run({"at": "time"}))


def test_canary_inherited_times():
    tables = {
        "orders": rows(1.5, id="customer"),
        "lines": pl.concat([MARKED] * 2 + [BIRDS]).select("customer", order="customer"),
    }
    lines = {"time": None, "foreign_keys": {"customer": "customers", "order": "orders"}}
    tables["lines"] = tables["lines"].with_columns(x=pl.Series(RANDOM.random(tables["lines"].height)))
    unguarded = {"time_from": None, "keep": ["customer"]}
    assert_guarded(
        *(auroc(tables, {"orders": {"primary_key": "id"}, "lines": lines | x}) for x in ({}, unguarded))
    )


def test_canary_links_to_later_rows():
    def run(days):
        tables = {
            "t": rows(-3.5, offer="customer", x="noise"),
            "offers": BIRDS.select(id="customer", at=offset(days), won="label"),
        }
        links = {"foreign_keys": {"customer": "customers", "offer": "offers"}, "keep": ["offer"]}
        return auroc(tables, {"t": links, "offers": {"primary_key": "id", "foreign_keys": {}}})

    assert_guarded(run(1.5), run(-4.5))


@pytest.mark.parametrize("declared", [{}, {"known_at": {"x": "done"}}], ids=["audit", "known_at"])
def test_canary_filled_in_later(declared):
    tickets = {
        "t": rows(
            -3.5, y="noise", done=when("label").then(offset(1.5)), x=when("label").then(1 + col("noise"))
        )
    }
    assert_guarded(auroc(tickets, {"t": declared}), auroc(tickets, {"t": {"keep": ["x"]}}))


def test_canary_later_times():
    # Blanking the future values would leave blanks on just the customers who came back.
    own = {"y": col("noise"), "seen": when("label").then(offset(1.5))}
    assert_guarded(*(auroc_of_network(own, keep) for keep in ([], ["seen"])))


def auroc_of_network(own, keep):
    db = reldl.connect(
        {"customers": BIRDS.select(id="customer", at=offset(-30.5), **own)},
        schema={"customers": {"time": "at", "keep": keep}},
    )
    task = reldl.Task.from_labels(BIRDS.drop("noise"), entity="customers")
    return reldl.fit(db, task, model=reldl.GNN(channels=8, max_steps=60, learning_rate=0.03)).evaluate()[
        "auroc"
    ]


def test_canary_stored_counts():
    # Everyone has two events so far. The stored count, on a child row, includes those to come.
    events = pl.concat([rows(-9.5), rows(-3.5), marks(1.5), marks(2.5).filter(col("customer") % 2 == 0)])
    stored = rows(-5.5, y="noise").join(events.group_by("customer").agg(x=pl.len()), "customer")
    assert_guarded(*(auroc({"events": events, "t": stored}, {"t": {"keep": keep}}) for keep in ([], ["x"])))


def test_canary_rewritten_links():
    # A customer's last order is visible at the cutoff only if no other follows.
    orders = pl.concat(
        [rows(-3.5, id="customer", x="noise"), marks(1.5, id=col("customer") + PEOPLE, x="noise")]
    )
    own, link = {"last": col("customer") + PEOPLE * col("label")}, {"foreign_keys": {"last": "orders"}}
    assert_guarded(
        *(
            auroc(
                {"orders": orders}, {"orders": {"primary_key": "id"}, "customers": link | {"keep": keep}}, own
            )
            for keep in ([], ["last"])
        )
    )


def test_canary_copies_of_the_label():
    own = {"y": col("noise"), "x": col("label") + col("noise") / 2}
    assert_guarded(*(auroc({}, {"customers": {"keep": keep}}, own) for keep in ([], ["x"])))


@pytest.mark.parametrize(
    "declared", [{"known_at": {"at": "loaded"}}, {"delay": "2d"}], ids=["load time", "delay"]
)
def test_canary_late_feeds(declared):
    feed = {
        "t": pl.concat(
            [rows(-5.5, x="noise", loaded=offset(-3.5)), marks(-1.5, x="noise", loaded=offset(0.5))]
        )
    }
    assert_guarded(auroc(feed, {"t": declared}), auroc(feed, {}))


def test_canary_gap():
    feed = {"t": pl.concat([rows(-5.5, x="noise"), marks(-1.5, x="noise")])}
    assert_guarded(auroc(feed, {}, gap="2d"), auroc(feed, {}))


def per_row_auroc(sql, tables, schema):
    orders = BIRDS.select(
        id="customer", at=offset(0.5) + pl.duration(seconds="customer"), y="noise", bad="label"
    )
    if "bad" not in sql:
        orders = orders.drop("bad")
    declared = {"orders": {"primary_key": "id", "time": "at"}} | {
        name: {"primary_key": None, "foreign_keys": {"customer": "orders"}} for name in tables
    }
    db = reldl.connect(
        {"orders": orders, **tables}, schema={name: x | schema.get(name, {}) for name, x in declared.items()}
    )
    return reldl.fit(db, reldl.Task(sql, entity="orders", horizon="1min"), model="trees").evaluate()["auroc"]


def test_canary_a_rows_own_label():
    assert_guarded(
        *(per_row_auroc("SELECT id, bad FROM orders", {}, {"orders": {"keep": x}}) for x in ([], ["bad"]))
    )


def test_canary_a_rows_own_outcome_rows():
    sql, tables = (
        "SELECT id, id IN (SELECT customer FROM refunds) FROM orders",
        {"refunds": MARKED.select("customer")},
    )
    assert_guarded(*(per_row_auroc(sql, tables, {"refunds": {"keep": x}}) for x in ([], ["customer"])))

"""Odd but ordinary keys, names and columns, from connect through fit, save and load to scores."""

import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import reldl
from tests.random_databases import day

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")

PEOPLE, EVENTS = 40, 600


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Case:
    def __init__(self, keys=None, people="people", events="events", columns=None, tables=None, schema=None):
        self.keys = pl.DataFrame(keys or {"id": range(PEOPLE)})
        random, key = np.random.default_rng(0), self.keys.columns
        # The last three people have no events.
        actors = self.keys[random.integers(0, PEOPLE - 3, EVENTS)]
        self.frames = {
            people: self.keys.with_columns(
                **{x: pl.Series(v * (PEOPLE // len(v))) for x, v in (columns or {}).items()}
            ),
            events: actors.with_columns(at=pl.Series([day(x) for x in random.uniform(0, 100, EVENTS)])),
            **(tables or {}),
        }
        link = {"who": {"columns": key, "table": people, "references": key}}
        self.schema = {
            people: {"primary_key": key, "time": None},
            events: {"primary_key": None, "foreign_keys": link},
        }
        self.schema |= schema or {}
        named = ", ".join(map(quoted, key))
        sql = f"""
            SELECT {named}, count(e."at") > 1 FROM {quoted(people)}
            LEFT JOIN (FROM {quoted(events)} WHERE "at" >= $cutoff AND "at" < $until) e USING ({named}) GROUP BY ALL
        """
        self.task = reldl.Task(sql, entity=people, horizon="10d")
        self.db = reldl.connect(self.frames, schema=self.schema)

    def model(self, tmp_path, model="auto"):
        fitted = reldl.fit(self.db, self.task, model=model)
        fitted.save(tmp_path / "model")
        loaded = reldl.load(tmp_path / "model")
        scores = loaded.predict(self.db, self.keys)
        assert scores.equals(fitted.predict(self.db, self.keys))
        assert scores["prediction"].is_finite().all()
        return loaded


@pytest.mark.parametrize(
    "keys",
    [
        {"id": [907, 12, 55, *range(1000, 1037)]},
        {"id": [2**53 + i for i in range(PEOPLE)]},
        {"id": [f"{'0' * i}7" for i in range(PEOPLE)]},
        {"id": [str(uuid.UUID(int=7919**9 * i % 2**128)) for i in range(PEOPLE)]},
        {"x": ["a,b", "a", *map(str, range(38))], "y": ["c", "b,c", *"z" * 38]},
    ],
)
def test_scores_come_back_under_their_keys_in_the_order_asked(keys, tmp_path):
    case = Case(keys)
    model, asked = case.model(tmp_path, "trees"), case.keys[[2, 0, 1, 2]]
    everyone = model.predict(case.db, case.keys)
    listed = asked.rows() if asked.width > 1 else asked.to_series().to_list()
    for entities in (listed, asked, asked.to_pandas()):
        assert_frame_equal(model.predict(case.db, entities), everyone[[2, 0, 1, 2]], rel_tol=1e-9)
    assert everyone[asked.columns].equals(case.keys)


@pytest.mark.parametrize(
    ("people", "events", "key", "shown", "model"),
    [
        ("sales.people", "sales.orders", "id", "id", "hgt"),
        ("type", "items", "cutoff", "type_cutoff", "hgt"),
        ('a"b%:', "Order Details", "label", "label", "rgcn"),
        ("training", "forward", "prediction", "training_prediction", "auto"),
    ],
)
def test_any_name_works(people, events, key, shown, model, tmp_path):
    case = Case({key: range(PEOPLE)}, people, events)
    fitted = case.model(tmp_path, model)
    scores = fitted.predict(case.db)
    assert scores.columns == [shown, "cutoff", "prediction"]
    assert fitted.predict(
        case.db, scores.drop("prediction") if key != "prediction" else scores[:, :2]
    ).equals(scores)
    reldl.write(scores, f"sqlite:///{tmp_path / 'scores.sqlite'}", events)


@pytest.mark.parametrize("model", ["auto", "rgcn", "hgt"])
@pytest.mark.slow
def test_empty_and_keys_only_tables_self_references_and_orphans(model, tmp_path):
    tables = {
        "nothing": pl.DataFrame(
            schema={"person": pl.Int64, "at": pl.Datetime, "x": pl.Float64, "s": pl.String}
        ),
        "friends": pl.DataFrame({"a": [1, 2, 99, None], "b": [2, 1, 3, 3]}),
        "notes": pl.DataFrame({"id": [1, 2], "person": [1, 1], "reply_to": [2, 1]}),
        "apart": pl.DataFrame({"x": [1.5]}),
    }
    schema = {
        "nothing": {"foreign_keys": {"person": "people"}, "time": "at"},
        "friends": {"foreign_keys": {"a": "people", "b": "people"}},
        "notes": {"primary_key": "id", "foreign_keys": {"person": "people", "reply_to": "notes"}},
    }
    audit = Case(tables=tables, schema=schema).model(tmp_path, model).audit()
    assert not audit.filter(table="apart")["used"].any()


@pytest.mark.slow
def test_every_kind_of_column_gives_finite_scores(tmp_path):
    columns = {
        "gaps": [1.0, None, 3.0, 7.0],
        "infinite": [float("inf"), 1.0, float("-inf"), float("nan"), 1e308],
        "nulls": [None],
        "money": [Decimal("1.10"), Decimal("99999999999999.99")],
        "wait": [timedelta(days=1), None],
        "blob": [b"\x00\xff", b"a"],
        "flag": [True, None, False, True],
        "tags": [["a", "b"], [], None, ["b"]],
        "vector": [[0.5, 1.5, 2.0], [1.0, 0.1, 3.0], None, [0.2, 0.2, 0.2]],
        "born": [date(1950, 1, 1), None, date(1999, 12, 31), date(1980, 2, 29)],
        "words": [f"note number {i} about something" for i in range(PEOPLE)],
    }
    used = Case(columns=columns).model(tmp_path).audit().filter(table="people", used=True)["column"]
    assert set(used) >= columns.keys() - {"nulls", "blob"}


def test_values_never_seen_in_training_are_scored(tmp_path):
    columns = {
        "gaps": [1.0, None, 3.0, 7.0],
        "fixed": [5.0],
        "kind": ["a", "b"],
        "born": [datetime(1990, 1, 1, 5)],
    }
    case = Case(columns=columns)
    model = case.model(tmp_path, "sage")
    before = model.predict(case.db, [3])["prediction"][0]
    for column, value in {
        "gaps": 70.0,
        "fixed": 1e12,
        "kind": "new",
        "born": datetime(1901, 6, 1, 5),
    }.items():
        people = case.frames["people"].with_columns(pl.lit(value).alias(column))
        after = model.predict(reldl.connect(case.frames | {"people": people}), [3])["prediction"][0]
        assert 0 < abs(after - before) < 0.4, column


@pytest.mark.parametrize(
    ("usual", "later"),
    [([0.0] * 17 + [1.5, 2.0, 90.0], -5.0), (["a", "b", "c", "a"] * 5, "new")],
    ids=["a refund among amounts", "a new class"],
)
def test_later_labels_may_lie_outside_what_training_saw(usual, later):
    case = Case()
    labels = pl.DataFrame(
        {"id": person, "cutoff": day(at), "label": later if at >= 80 and person < 3 else label}
        for at in range(10, 100, 10)
        for person, label in enumerate(usual * 2)
    )
    model = reldl.fit(case.db, reldl.Task.from_labels(labels, entity="people", horizon="10d"), refit=True)
    assert model.history["val_loss"].is_finite().all()
    assert "refitted on all labels" in model.notes[-1]
    assert model.predict(case.db)[:, -1].is_finite().all()

"""With one label a row, filters on what a row knows at first say whom to score. Those on its outcome do not."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.task.labelers.filters import with_own_population
from reldl.task.labels.censoring import unsettled_from
from reldl.task.labels.labelling import label
from reldl.task.labels.past import populations
from reldl.task.task import task_on
from reldl.utils.times import NEVER

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")

COUNT = 1500
DAYS = 300
SCHEMA = {
    "owners": {"primary_key": "id", "time": None},
    "cases": {"primary_key": "id", "time": "opened", "foreign_keys": {"owner": "owners"}},
    "verdicts": {"primary_key": None, "time": "given", "foreign_keys": {"about": "cases"}},
}


def at(days):
    return pl.Series((days * 86_400).astype(int) * 10**6).cast(pl.Duration("us")) + datetime(2024, 1, 1)


@pytest.fixture(scope="module")
def cases():
    """A case takes 20 days on average, and is won if it takes under 15."""
    random = np.random.default_rng(0)
    opened = np.sort(random.uniform(0, DAYS, COUNT))
    taken = random.exponential(20, COUNT)
    is_closed = opened + taken < DAYS
    return pl.DataFrame(
        {
            "id": range(COUNT),
            "opened": at(opened),
            "sort": random.choice(["question", "answer"], COUNT),
            "size": random.random(COUNT),
            "owner": random.integers(0, 20, COUNT),
            "is_closed": is_closed,
            "status": np.where(is_closed, np.where(taken < 15, "won", "lost"), "open"),
        }
    ).with_columns(closed=pl.when("is_closed").then(at(opened + taken)))


@pytest.fixture(scope="module")
def db(cases):
    owners = pl.DataFrame({"id": range(20), "land": ["here", "there"] * 10})
    verdicts = cases.filter("is_closed").select(about="id", given="closed", outcome="status")
    return reldl.connect({"cases": cases, "owners": owners, "verdicts": verdicts}, schema=SCHEMA)


WON = "SELECT c.id, status = 'won' FROM cases c"
QUESTION = pl.col("sort") == "question"
HERE = pl.col("owner") % 2 == 0
ALL = pl.lit(True)


@pytest.mark.parametrize(
    ("sql", "scored"),
    [
        (f"{WON} WHERE sort = 'question'", QUESTION),
        (f"{WON} WHERE sort = 'question' AND status IN ('won', 'lost')", QUESTION),
        (f"{WON} WHERE c.sort = 'question' AND size > 0.5 AND is_closed", QUESTION & (pl.col("size") > 0.5)),
        ("WITH q AS (FROM cases WHERE sort = 'question') SELECT id, status = 'won' FROM q", QUESTION),
        ("WITH q AS (FROM cases) SELECT id, status = 'won' FROM q WHERE q.sort = 'question'", QUESTION),
        (f"{WON} JOIN owners o ON o.id = c.owner AND land = 'here' WHERE sort = 'question'", HERE & QUESTION),
        (f"{WON} WHERE owner IN (SELECT id FROM owners WHERE land = 'here')", HERE),
        (f"{WON} WHERE closed IS NOT NULL", ALL),
        (f"{WON} WHERE sort = 'question' OR status = 'won'", ALL),
        (f"{WON} JOIN verdicts ON about = id", ALL),
        (f"{WON} WHERE id IN (SELECT about FROM verdicts)", ALL),
        (f"{WON} WHERE opened < '2024-10-25'", ALL),
        (f"{WON} WHERE id % 2 = 0", ALL),
        ("SELECT id, owner IN (SELECT owner FROM cases WHERE size > 0.99) FROM cases", ALL),
    ],
)
def test_which_filters_say_whom_to_score(db, cases, sql, scored):
    task = task_on(db, reldl.Task(sql, entity="cases", horizon="15d"))
    snapshot = task.snapshot(db)
    task = with_own_population(task, snapshot, label(task, snapshot), {"cases": ["status"]})
    (rows,) = populations(task, task.population, snapshot, [NEVER])
    assert rows.tolist() == cases.filter(scored)["id"].to_list()


def test_a_filter_counts_although_the_label_reads_its_column_on_other_rows(db, cases):
    sql = """SELECT q.id, count(a.id) FROM cases q LEFT JOIN cases a ON a.id = q.id + 1 AND a.sort = 'answer'
        WHERE q.sort = 'question' GROUP BY 1"""
    task = task_on(db, reldl.Task(sql, entity="cases", horizon="15d"))
    snapshot = task.snapshot(db)
    task = with_own_population(task, snapshot, label(task, snapshot), {"cases": ["sort"]})
    (rows,) = populations(task, task.population, snapshot, [NEVER])
    assert rows.tolist() == cases.filter(QUESTION)["id"].to_list()


@pytest.mark.slow
def test_a_saved_model_scores_its_population_whatever_the_outcome(db, cases, tmp_path):
    task = reldl.Task(f"{WON} WHERE sort = 'question' AND status <> 'open'", entity="cases")
    reldl.fit(db, task, model="trees").save(tmp_path / "model")
    model = reldl.load(tmp_path / "model")
    questions = cases.filter(QUESTION)
    assert model.predict(db)["id"].equals(questions["id"])
    early = questions.filter(pl.col("opened") < datetime(2024, 3, 1))
    assert model.predict(db, at="2024-03-01")["id"].equals(early["id"])
    assert "as if only the quick outcomes were in" in repr(model.evaluate())


def test_a_given_population_limits_the_labels(db, cases):
    def labelled(population):
        return reldl.Task(f"{WON} WHERE is_closed", entity="cases", population=population).labels(db)

    found = labelled("SELECT id FROM cases WHERE sort = 'question'").join(cases, "id")
    assert set(found["sort"]) == {"question"}
    with pytest.raises(reldl.Error, match="not by their outcome"):
        labelled("SELECT id FROM cases WHERE status = 'open'")
    with pytest.raises(reldl.Error, match=r"no \$cutoff in its `population`"):
        labelled("SELECT id FROM cases WHERE opened < $cutoff")


def test_the_quick_outcomes_at_the_end_are_no_labels(db):
    found = reldl.Task(f"{WON} WHERE is_closed", entity="cases").labels(db)
    assert found.filter(split="test")["label"].mean() == pytest.approx(1 - np.exp(-15 / 20), abs=0.08)
    assert found.height > 0.65 * COUNT


def test_labels_that_stop_at_a_date_are_all_used(db, cases):
    found = reldl.Task(f"{WON} WHERE sort = 'question' AND id < 1200", entity="cases").labels(db)
    assert found.height == cases.head(1200).filter(QUESTION).height


@pytest.mark.parametrize(
    "chance",
    [np.full(4000, 0.03), np.full(4000, 0.99), np.linspace(0.6, 0.25, 4000), np.arange(4000) // 200 % 2 == 0],
    ids=["rare", "common", "drifting", "seasonal"],
)
def test_an_ordinary_share_is_not_taken_for_waiting(chance):
    for seed in range(10):
        passes = np.random.default_rng(seed).random(4000) < chance
        assert unsettled_from(np.arange(4000), passes) is None


@pytest.mark.slow
@pytest.mark.parametrize("key", ["", "row, "])
def test_a_table_without_a_key_goes_by_position(cases, key):
    frame = cases.select("sort", "size", large=pl.col("size") + pl.col("owner") / 20 > 1)
    task = reldl.Task(f"SELECT {key}large FROM t WHERE sort = 'question'", entity="t")
    model = reldl.fit(reldl.connect({"t": frame}, schema={"t": {"primary_key": None}}), task, model="trees")
    new = frame.tail(50).drop("large")
    scores = model.predict(reldl.connect({"t": new}))
    assert scores["row"].to_list() == new.with_row_index().filter(QUESTION)["index"].to_list()

import re
import subprocess
import sys
from datetime import datetime, timedelta
from uuid import UUID
from xml.etree import ElementTree

import polars as pl
import pytest

import reldl
from reldl import synthetic
from reldl.utils.times import DAY
from reldl.utils.views.chart import Chart
from tests import shops
from tests.api.views.samples import HOSTILE, HOSTILE_TASK, hostile_database, hostile_model

_WINDOW = "FROM orders WHERE placed_at >= $cutoff AND placed_at < $until GROUP BY customer_id"
TASKS = {
    "binary": shops.CHURN,
    "regression": reldl.Task(shops.SPEND, entity="customers", horizon="30d"),
    "multiclass": reldl.Task(
        f"SELECT customer_id, 'n' || least(count(*), 3) {_WINDOW}", entity="customers", horizon="30d"
    ),
    "multilabel": reldl.Task(
        f"SELECT customer_id, list(DISTINCT channel) {_WINDOW}", entity="customers", horizon="30d"
    ),
}


def parsed(html):
    """Views are well-formed XML, so any markup that leaks from a value changes the tree or breaks it."""
    return ElementTree.fromstring(html)


def words(element):
    return " ".join(element.itertext())


def captions(page):
    return [x.text for x in page.iter("figcaption")]


def test_a_database_shows_keys_clocks_counts_inferred_links_and_what_is_left_out():
    frames = {name: x for name, x in synthetic.live_shop(300, days=365).items() if name in shops.TABLES}
    view = reldl.connect(frames, schema={"orders": {"foreign_keys": {"customer_id": "customers"}}}).show()
    text = str(view)
    assert f"orders ({frames['orders'].height:,} rows, {frames['orders'].width} columns)" in text
    assert "  key   order_id\n  time  placed_at\n  link  customer_id -> customers\n" in text
    assert "  time  from order_id\n  link  order_id -> orders (inferred)\n" in text
    assert re.search(r"customers +last_order_at +.*later than", text)

    page = parsed(view._repr_html_())
    dashed = {x[0].text: "stroke-dasharray" in x[1].attrib for x in page.iterfind(".//g[@class='link']")}
    assert dashed == {
        "orders.customer_id → customers": False,
        "order_items.order_id → orders": True,
        "order_items.product_id → products": True,
    }
    assert page.find(".//text[@text-decoration='line-through']").text in frames["customers"].columns


def test_displaying_a_database_reads_no_rows_until_something_else_has(tmp_path):
    url = synthetic.write_shop(tmp_path / "shop.sqlite", 50)
    db = reldl.connect(url)
    (tmp_path / "shop.sqlite").rename(tmp_path / "away")
    declared = words(parsed(db._repr_html_()))
    assert "only what is declared" in declared and "orders.customer_id → customers" in declared
    (tmp_path / "away").rename(tmp_path / "shop.sqlite")
    assert db.schema["orders"].time == "placed_at" and "placed_at" not in declared
    assert "placed_at" in words(parsed(db._repr_html_()))


@pytest.mark.slow
def test_views_of_databases_and_tasks_load_no_torch():
    script = """
import sys, reldl
db = reldl.connect(reldl.synthetic.shop(100), schema=reldl.synthetic.SCHEMA)
task = reldl.Task(reldl.synthetic.CHURN, entity="customers", horizon="90d")
db._repr_html_(), db.show(task)._repr_html_()
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_task_shows_its_splits_and_a_point_for_each_cutoff():
    labels, view = shops.CHURN.labels(shops.database()), shops.database().show(shops.CHURN)
    page = parsed(view._repr_html_())
    for (split,), part in labels.group_by("split"):
        assert re.search(rf"{split} +{part.height:,} .* {part['label'].mean():.4g}\n", str(view))
        assert split in [x.text for x in page.iter("text")]
    hints = {x.text for x in page.iter("title")}
    for (cutoff,), part in labels.group_by("cutoff"):
        assert f"labels: {part.height:,} at {cutoff:%Y-%m-%d}" in hints
        assert f"positive share: {part['label'].mean():.1%} at {cutoff:%Y-%m-%d}" in hints


def test_labels_at_their_own_times_are_grouped_into_periods():
    task = reldl.Task("SELECT order_id, channel FROM orders", entity="orders", horizon="1d")
    assert "Number of labels, by week" in str(shops.database().show(task))


def test_a_database_without_time_has_splits_and_rows_but_no_charts():
    db = reldl.connect({"pets": pl.DataFrame({"id": range(99), "legs": [2, 4, 4] * 33})})
    task = reldl.Task("SELECT id, legs > 2 FROM pets", entity="pets")
    assert captions(parsed(db.show(task)._repr_html_())) == ["Splits"]
    assert "label: false" in str(db.show(task, 0))


def test_the_rows_behind_a_label_are_the_entitys_own_around_the_cutoff():
    db, frames, task = shops.database(), shops.frames(), TASKS["regression"]
    key, cutoff, label, _ = task.labels(db).filter(pl.col("label").is_between(20, 100), split="val").row(0)
    page = parsed(db.show(task, key, cutoff + timedelta(3))._repr_html_())
    assert f"cutoff {cutoff:%Y-%m-%d}" in words(page)
    grids = {x[0].text.split(":")[0]: x for x in page.iter("figure")}
    assert list(grids) == ["customers", "orders", "order_items"]

    def cells(table, column, period):
        place = [x.text for x in grids[table].iter("th")].index(column)
        return [float(x[place].text) for x in grids[table].iter("tr") if x[0].text == period]

    assert sum(cells("order_items", "amount", "window")) == pytest.approx(label)
    earlier = frames["orders"].filter(pl.col("placed_at") < cutoff, customer_id=key).sort("placed_at")
    assert cells("orders", "order_id", "before") == earlier["order_id"].tail(5).to_list()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["customers"], "Unknown column .customers."),
        ([None, 42], "Expected a task"),
        ([HOSTILE_TASK, None, "2024-05-01"], "needs a key"),
        ([HOSTILE_TASK, "nobody"], "'nobody', which is not in table"),
        ([HOSTILE_TASK, ("p1", "p2")], "is not one key"),
        ([HOSTILE_TASK, pl.Series(["p1"])], "is not one key"),
        ([HOSTILE_TASK, UUID(int=1)], "0001', which is not in table"),
        ([HOSTILE_TASK, "p1", datetime(2001, 1, 1)], "no label by 2001-01-01. Its first is at 2024"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(reldl.Error, match=message):
        hostile_database().show(*arguments)


@pytest.mark.parametrize(
    ("kind", "measure", "plot"),
    [
        ("binary", "positive share", "ROC: true positive rate"),
        ("regression", "median", "Mean label"),
        ("multiclass", "share of n1", "Calibration: actual rate"),
        ("multilabel", "share of web", "Precision"),
    ],
)
@pytest.mark.slow
def test_every_kind_of_task_has_views_and_a_report_after_loading(kind, measure, plot, tmp_path):
    db, task = shops.database(), TASKS[kind]
    assert measure in str(db.show(task))
    reldl.fit(db, task, model=reldl.Trees(max_rounds=20)).save(tmp_path / "model")
    model = reldl.load(tmp_path / "model")
    evaluation = model.evaluate()
    assert captions(parsed(model._repr_html_())) == ["Validation loss of the trees"]
    assert plot in captions(parsed(evaluation._repr_html_()))

    model.report(tmp_path / "report.html")
    page = parsed(re.search("<main.*</main>", (tmp_path / "report.html").read_text("utf-8"), re.DOTALL)[0])
    rows = [[x.text for x in row] for row in page.iter("tr")]
    figures = next(row for row in rows if row[0] == evaluation.metric)
    assert figures[1] == f"{evaluation[evaluation.metric]:.4f}"
    assert f"{evaluation.others['constant'][evaluation.metric]:.4f}" in figures[3:]
    table, column, share = model.importance().row(0)
    assert [table, column, f"{share:.1%}", None] in rows
    assert ["orders", "placed_at", "the clock, assumed to say when each row became known"] in rows
    assert page.find(".//pre").text == task.sql.strip()


def test_markup_in_names_and_values_stays_text():
    db, model = hostile_database(), hostile_model()
    evaluation = model.evaluate(db=db, by="id")
    for shown in (db, db.show(HOSTILE_TASK), db.show(HOSTILE_TASK, HOSTILE), model, evaluation):
        page = parsed(shown._repr_html_())
        assert not {"script", "img"} & {x.tag for x in page.iter()}
        assert shown is evaluation or HOSTILE in words(page)
    assert "By id: the largest 50 of" in words(page)


def test_a_report_that_cannot_be_written_says_where(tmp_path):
    with pytest.raises(reldl.Error, match=r"Cannot save the report to .*absent"):
        hostile_model().report(tmp_path / "absent" / "report.html")


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(
    "points",
    [
        [(0, 0)],
        [(5, -3.0), (6, -3.0)],
        [(0, 1e-9), (DAY, float("nan")), (2 * DAY, 3e-9), (3 * DAY, None)],
        [(-40_000 * DAY, -1e12), (40_000 * DAY, 1e15)],
    ],
)
def test_a_chart_keeps_any_points_inside_its_frame(points, timed):
    picture = parsed(Chart("title", "x", {"y": points}, timed=timed).html()).find("svg")
    *_, width, height = map(float, picture.get("viewBox").split())
    dots = [(float(x.get("cx")), float(x.get("cy"))) for x in picture.iter("circle")]
    assert len(dots) == min(len(points), 2)
    assert all(0 < x < width and 0 < y < height for x, y in dots)

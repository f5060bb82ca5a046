"""What was withheld comes first wherever the metrics are shown."""

from dataclasses import replace

import pytest

import reldl
from reldl.data.schema import Decision
from tests import shops

DECISION = Decision(
    ("orders",), "orders.status is left out", "it changes with age", {"orders": {"keep": ["status"]}}, True
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fitted = shops.churn_model()._fitted
    path = tmp_path_factory.mktemp("withheld") / "churn.reldl"
    reldl.Model(replace(fitted, record=replace(fitted.record, withheld=[DECISION]))).save(path)
    return reldl.load(path)


def test_an_evaluation_opens_with_it(model):
    evaluation = model.evaluate()
    assert evaluation.withheld == model.evaluate(db=shops.database()).withheld == [DECISION]
    assert evaluation.to_dict()["withheld"][0]["declaration"] == DECISION.declaration
    assert repr(evaluation).splitlines()[0] == f"Withheld: {DECISION}"
    html = evaluation._repr_html_()
    assert html.index(DECISION.evidence) < html.index("<table")


def test_the_report_opens_with_it_and_says_it_once(model, tmp_path):
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index(DECISION.evidence) < page.index("<h2>Task")
    assert page.count(DECISION.evidence) == 1

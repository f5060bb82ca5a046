"""A connector and a sink with a URL scheme of their own, added in this file alone."""

import subprocess
import sys
from contextlib import nullcontext

import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import reldl
from reldl import synthetic
from reldl_connectors import (
    Connector,
    ConnectorError,
    Table,
    TableSink,
    open_source,
    read_scores,
    register_sink,
    register_source,
)
from reldl_connectors.writers.rules import matching_columns, not_ours
from tests.connectors.contract import SHOP, SinkChecks, SourceChecks

INPUTS = {}
"""The tables of each toy database, by the host in its URL."""
SCORES = {}
"""What the sink has written, by host and table. Being apart marks it as reldl's own."""


class ToySource(Connector):
    def __init__(self, url, scope):
        super().__init__(f"toy://{url.host}", scope, place=url.host)
        self.secrets = (url.password,) if url.password else ()
        self._host = url.host

    def connect(self):
        return nullcontext(dict(INPUTS[self._host]))

    def list_tables(self, session, namespace):
        return dict.fromkeys(session, True)

    def describe(self, session, namespace, names):
        for name in names:
            yield Table(name, {column: str(dtype).upper() for column, dtype in session[name].schema.items()})

    def fetch(self, session, selection):
        frame = session[selection.table][list(selection.columns)]
        yield pa.record_batch([column.rechunk().to_arrow() for column in frame], names=frame.columns)


class ToySink(TableSink):
    def __init__(self, url, table, namespace):
        super().__init__(f"toy://{url.host}", table, namespace)
        self._host = url.host

    def write(self, scores):
        if self.table in INPUTS.get(self._host, ()):
            raise not_ours(self.name)
        stored = SCORES.get((self._host, self.table))
        matching = matching_columns(scores, None if stored is None else stored.schema, self.name)
        rows = scores.lazy().collect()
        if stored is not None:
            rows = pl.concat([stored.join(rows, matching, how="anti"), rows])
        SCORES[self._host, self.table] = rows

    def read(self):
        return SCORES[self._host, self.table]


register_source("toy", ToySource)
register_sink("toy", ToySink)


@pytest.fixture
def shop():
    INPUTS["shop"] = SHOP
    return "toy://shop"


@pytest.fixture
def destination():
    SCORES.clear()
    return "toy://elsewhere"


class TestToySource(SourceChecks):
    pass


class TestToySink(SinkChecks):
    pass


@pytest.mark.slow
def test_a_model_is_fitted_and_its_scores_go_back():
    INPUTS["synthetic"] = synthetic.shop(150, days=365)
    url = "toy://me:hunter2@synthetic"
    db = reldl.connect(url)
    task = reldl.Task(synthetic.CHURN, entity="customers", horizon="30d")
    scores = reldl.fit(db, task, model="trees").predict(db)
    reldl.write(scores, url, "churn")
    reldl.write(scores, url, "churn")
    assert scores.height > 0
    assert_frame_equal(read_scores(url, "churn"), scores)
    assert "hunter2" not in repr(db)
    with pytest.raises(reldl.Error, match="reldl did not create it"):
        reldl.write(scores, url, "orders")


def test_a_snapshot_is_made_of_it(shop, tmp_path):
    reldl.connect(shop, tables=["orders"], snapshot=tmp_path / "copy")
    assert reldl.connect(tmp_path / "copy").snapshot().frames["orders"]["id"].to_list() == [1, 2, 3]


def test_options_that_it_has_no_use_for_are_refused(shop):
    with pytest.raises(ConnectorError, match="toy://shop has none"):
        open_source(shop, encoding="cp1252")


@pytest.mark.parametrize("register", [register_source, register_sink])
@pytest.mark.parametrize(
    ("scheme", "factory", "message"), [("toy://", ToySource, "no URL scheme"), ("toy", "Toy", "Give a class")]
)
def test_a_bad_registration_is_refused(register, scheme, factory, message):
    with pytest.raises(ConnectorError, match=message):
        register(scheme, factory)


def test_a_class_that_is_named_is_imported_on_first_use(tmp_path):
    (tmp_path / "late.py").write_text("print('imported')\nopen_it = lambda url, scope: url.host")
    script = (
        "from reldl_connectors import *; register_source('late', 'late:open_it'); "
        "print('registered'); print(open_source('late://there'))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path)
    assert output.split() == ["registered", "imported", "there"]

"""What a release stored opens in every later one, and gives the same scores. See stored/README.md."""

import json
import runpy
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import timedelta
from functools import cache
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import reldl
from reldl.api.model_file import FORMAT_VERSION
from tests.stored import cases, databases

STORED = Path(__file__).parent / "stored"
DESTINATIONS = ["parquet", "csv", "sqlite", "duckdb", "postgresql", "mariadb"]

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")


def each(pattern):
    """A test for each stored file that has answers beside it."""
    paths = [answers.with_suffix("") for answers in sorted(STORED.glob(f"format_*/{pattern}.json"))]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}")


def answers_of(path):
    return json.loads(Path(f"{path}.json").read_text())


def assert_matches(found, stored, tolerance=1e-4, where="answers"):
    """Equal but for rounding, and for any entries or columns that have been added since."""
    if isinstance(stored, dict):
        for name in stored:
            assert name in found, where
            assert_matches(found[name], stored[name], tolerance, f"{where}[{name!r}]")
    elif isinstance(stored, list):
        assert len(found) == len(stored), where
        for index, item in enumerate(stored):
            assert_matches(found[index], item, tolerance, f"{where}[{index}]")
    elif isinstance(stored, float):
        assert found == pytest.approx(stored, rel=tolerance, abs=tolerance / 10, nan_ok=True), where
    else:
        assert found == stored, where


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_and_schema_give_their_stored_scores(version):
    db = reldl.connect(STORED / "synthetic_shop", schema=STORED / f"schema_{version}.yaml")
    model = reldl.load(STORED / f"churn_{version}.model")
    assert_frame_equal(model.predict(db), pl.read_parquet(STORED / f"scores_{version}.parquet"), abs_tol=1e-5)
    assert model.schema == db.schema
    assert (model.fitted_at is None) == (model.fitted_by is None) == (version == 1)
    assert 0.5 < model.evaluate()["auroc"] <= 1
    assert model.importance().height and model.audit().height


@each("*.model")
def test_a_stored_model_answers_as_it_did_even_once_saved_again(path, tmp_path):
    case = cases.MODELS[path.stem]
    reldl.load(path, device="cpu", **case.own).save(tmp_path / "again")
    model = reldl.load(tmp_path / "again", device="cpu", **case.own)
    assert_matches(cases.observe(model, case), answers_of(path))


@pytest.mark.parametrize(("name", "encoder"), [("frozen_links", "links"), ("frozen_cells", "cells")])
def test_a_stored_encoder_gives_the_outputs_that_it_did(name, encoder, tmp_path):
    folder = STORED / "format_1"
    reldl.Pretrained.load(folder / f"{encoder}.encoder").save(tmp_path / f"{encoder}.encoder")
    case = cases.MODELS[name]
    found = cases.observe(case.fit(tmp_path), case)["features"]
    stored = answers_of(folder / f"{name}.model")["features"]
    outputs = {column: values for column, values in stored.items() if "(pretrained)" in column}
    assert any(len(set(values)) > 1 for values in outputs.values())
    assert_matches(found, outputs)


@each("*.checkpoint")
def test_a_stored_checkpoint_resumes_at_the_step_where_it_was_killed(path, tmp_path):
    case = cases.CHECKPOINTS[path.stem]
    steps = []
    with cases.after_each_step(steps.append):
        model = case.fit(path.parent, checkpoint=shutil.copytree(path, tmp_path / "work"))
    assert len(steps) == cases.STEPS_LEFT
    found = cases.observe(model, case)
    stored = answers_of(path)
    # No training that started again would take the very same time.
    assert_matches(found["history"]["seconds"][:-1], stored["history"]["seconds"][:-1], tolerance=1e-6)
    # The last steps round differently on each processor.
    assert_matches(found["scores"], stored["scores"], tolerance=2e-3)


class ScoreTables:
    """A copy of the stored score tables in one kind of destination."""

    def __init__(self, stored, kind, request):
        self.kind = kind
        self.folder = shutil.copytree(stored, request.getfixturevalue("tmp_path") / "scores")
        self.in_files = kind in ("parquet", "csv")
        self.source = str(self.folder / (kind if self.in_files else f"scores.{kind}"))
        if kind in ("postgresql", "mariadb"):
            self.server = request.getfixturevalue(f"{kind}_server")
            self.database = self.server.create_database()
            statements = (stored / f"{kind}.sql").read_text().removesuffix(";\n").split(";\n")
            self.server.run(self.database, *statements)
            self.source = self.server.url(self.database)

    def place(self, table):
        return f"{self.source}/{table}.{self.kind}" if self.in_files else self.source

    def rows(self, table):
        """As the destination's own reader gives them."""
        query = f"SELECT * FROM {table}"
        if self.kind == "parquet":
            return pl.read_parquet(self.place(table)).rows()
        if self.kind == "csv":
            return pl.read_csv(self.place(table), try_parse_dates=True).rows()
        if self.kind in ("sqlite", "duckdb"):
            connect = sqlite3.connect if self.kind == "sqlite" else duckdb.connect
            with closing(connect(self.source)) as connection:
                return connection.execute(query).fetchall()
        return self.server.run(self.database, query)


@cache
def later_scores(model_path):
    return reldl.load(model_path).predict(databases.connect("shop"), at=cases.SCORES_AT + timedelta(days=1))


@each("scores")
@pytest.mark.parametrize("kind", DESTINATIONS)
def test_stored_scores_are_no_input_and_stay_when_more_are_written(path, kind, request):
    tables = ScoreTables(path, kind, request)
    for table, model in cases.SCORE_TABLES.items():
        assert list(reldl.connect(tables.source).schema.to_dict()) == ["notes"]
        before = tables.rows(table)
        scores = later_scores(path.parent / f"{model}.model")
        for _ in range(2):
            reldl.write(scores, tables.place(table), table)
        after = tables.rows(table)
        assert before and len(after) == len(before) + scores.height
        assert all(row in after for row in before)


@each("scores")
@pytest.mark.parametrize("kind", DESTINATIONS)
def test_the_command_evaluates_stored_scores(path, kind, request, monkeypatch, capsys):
    tables = ScoreTables(path, kind, request)
    for table, model in cases.SCORE_TABLES.items():
        command = ["reldl", "evaluate", path.parent / f"{model}.model", databases.DATA / "shop", "--json"]
        command += ["--scores", tables.place(table), "--table", table]
        monkeypatch.setattr(sys, "argv", list(map(str, command)))
        with pytest.raises(SystemExit) as ended:
            runpy.run_module("reldl", run_name="__main__")
        printed = capsys.readouterr()
        assert ended.value.code == 0, printed.err
        assert_matches(json.loads(printed.out)["metrics"], answers_of(path)[table])

import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import reldl
from reldl import synthetic
from reldl.models.training import checkpoints
from reldl.models.training.budget import Budget
from tests.models.fitting import killing
from tests.models.fitting.killing import assert_same, fit
from tests.shops import QUICK, SCHEMA, frames

KILLED_FIT = """
import os, signal, sys, reldl, torch
from reldl.models.training import checkpoints
from reldl.models.training.state import State
from tests.shops import CHURN, database

torch.set_num_threads(1)
checkpoints._LEAST_PAUSE = checkpoints._PAUSE_PER_SECOND = 0
descend = State.descend
State.descend = lambda x, loss: os.kill(os.getpid(), signal.SIGKILL) if x.step == 25 else descend(x, loss)
reldl.fit(database(300), CHURN, checkpoint=sys.argv[1])
"""

work = killing.work


@contextmanager
def full_disk(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file()}


@pytest.mark.slow
def test_a_killed_fit_resumes_and_ends_where_an_unbroken_one_does(work, tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", KILLED_FIT, tmp_path], cwd=Path(__file__).parents[3], timeout=300
    )
    assert ended.returncode == -signal.SIGKILL
    assert {x.stat().st_mode & 0o077 for x in tmp_path.rglob("*")} == {0}
    resumed = fit(tmp_path, model="auto")
    assert (work.forests, work.steps) == (0, resumed.history.filter(part="network")["step"].max() - 25)
    assert_same(resumed, fit(None, model="auto"))


@pytest.mark.slow
def test_a_search_and_a_refit_repeat_no_step(work, tmp_path):
    options = {"search": 1, "refit": True, "model": replace(QUICK, max_steps=12)}
    expected, steps = fit(None, **options), work.steps
    work.killed(17, tmp_path, **options)
    work.killed(10, tmp_path, **options)
    assert_same(fit(tmp_path, **options), expected)
    assert_same(fit(tmp_path, **options), expected)
    assert work.steps == 2 * steps


def test_a_fit_that_ran_out_of_time_goes_on_when_called_again(work, tmp_path, monkeypatch):
    monkeypatch.setattr(Budget, "seconds_left", property(lambda _: 0 if work.steps == 13 else 1e9))
    assert fit(tmp_path).history["step"].to_list() == [10, 13]
    resumed = fit(tmp_path)
    assert work.steps == QUICK.max_steps
    assert_same(resumed, fit(None))


@pytest.mark.slow
def test_another_fit_neither_takes_nor_destroys_unfinished_work(work, tmp_path):
    work.killed(2, tmp_path)
    before, tables = contents(tmp_path), frames(300)
    repriced = tables | {"products": tables["products"].with_columns(pl.col("price").reverse())}
    others = {
        "seed": {"seed": 1},
        "settings": {"model": replace(QUICK, dropout=0.1)},
        "data": {"db": reldl.connect(repriced, schema=SCHEMA)},
        "task": {"task": reldl.Task(synthetic.CHURN, entity="customers", horizon="20d")},
    }
    for difference, options in others.items():
        with pytest.raises(reldl.Error, match=f"unfinished fit that differs .*{difference}"):
            fit(tmp_path, **options)
    assert contents(tmp_path) == before


def test_the_graph_alone_tells_data_apart(work, tmp_path):
    graph_only, tables = replace(QUICK, aggregates=0), frames(300)
    work.killed(2, tmp_path, model=graph_only)
    changed = tables | {"order_items": tables["order_items"].with_columns(pl.col("amount") + 1)}
    with pytest.raises(reldl.Error, match=r"in its data\."):
        fit(tmp_path, reldl.connect(changed, schema=SCHEMA), model=graph_only)


def test_a_finished_fit_makes_way_and_the_users_files_stay(tmp_path):
    (tmp_path / "mine.work").write_text("mine")
    fit(tmp_path, model="trees")
    count = len(contents(tmp_path))
    assert_same(fit(tmp_path, model="trees", seed=1), fit(None, model="trees", seed=1))
    assert (len(contents(tmp_path)), (tmp_path / "mine.work").read_text()) == (count, "mine")


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_and_the_last_model_whole(work, tmp_path):
    work.killed(12, tmp_path)
    before = {x: content for x, content in contents(tmp_path).items() if x.suffix == ".work"}
    with full_disk(4096), pytest.raises(reldl.Error, match=r"Cannot write a checkpoint .* File too large"):
        fit(tmp_path)
    assert before.items() < contents(tmp_path).items() and not list(tmp_path.rglob("*.draft"))
    assert_same(model := fit(tmp_path), fit(None))
    model.save(tmp_path / "model")
    before = contents(tmp_path)
    with full_disk(4096), pytest.raises(reldl.Error, match="Cannot save the model"):
        model.save(tmp_path / "model")
    assert contents(tmp_path) == before


def test_unusable_checkpoints_are_named(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(checkpoints, "_FORMAT", replace(checkpoints._FORMAT, version=99))
        fit(tmp_path, model="trees")
    with pytest.raises(reldl.Error, match="format version 99"):
        fit(tmp_path, model="trees")
    (manifest := tmp_path / "reldl-checkpoint" / "fit").write_text("damaged")
    with pytest.raises(reldl.Error, match=r"not a reldl checkpoint.* Delete it"):
        fit(tmp_path, model="trees")
    for folder, message in ((manifest, "Cannot write a checkpoint"), (True, "path of a folder")):
        with pytest.raises(reldl.Error, match=message):
            fit(folder)

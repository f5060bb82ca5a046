import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

import reldl
from reldl import synthetic
from reldl.models.training.devices import choose_device
from reldl.utils import processes
from tests.stored import databases

STORED = Path(__file__).parents[2] / "stored" / "format_1"

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely."),
    pytest.mark.filterwarnings("ignore::reldl.InSampleWarning"),
]


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(processes, "_POLARS_ANSWERS_WITHIN", 0.1)


def in_fork(*calls):
    """What each call returns or raises in one forked child."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run():
        for call in calls:
            try:
                sender.send(call())
            except Exception as error:
                sender.send(error)

    child = context.Process(target=run)
    child.start()
    try:
        return [receiver.recv() if receiver.poll(20) else pytest.fail("The child hangs.") for _ in calls]
    finally:
        child.kill()
        child.join()


def assert_refused(*calls):
    for outcome in in_fork(*calls):
        assert isinstance(outcome, reldl.Error)
        assert "fork" in str(outcome) and "spawn" in str(outcome)


def test_after_the_parent_has_scored_a_model_names_the_fork():
    model = reldl.load(STORED / "gin.model", device="cpu")
    db = databases.connect("shop")
    scores = model.predict(db)
    batches = model.predict_batches(db)
    evaluation = model.evaluate()
    assert_refused(
        lambda: model.predict(db),
        lambda: model.embed(db),
        lambda: model.drift(db, scores),
        lambda: next(batches),
        model.evaluate,
        model.importance,
        evaluation.to_dict,
        lambda: reldl.Task.from_labels(scores, entity="customers"),
    )


def test_a_child_loads_a_model_though_a_thread_of_the_parent_held_the_locks():
    holding, done = threading.Event(), threading.Event()

    def hold():
        with processes.torch_state.held(), processes.thread_counts.held():
            holding.set()
            done.wait()

    holder = threading.Thread(target=hold)
    holder.start()
    holding.wait()
    try:
        assert in_fork(lambda: reldl.load(STORED / "gin.model", device="cpu").kind) == ["binary"]
    finally:
        done.set()
        holder.join()


@pytest.mark.parametrize(("can_end_threads", "threads"), [(True, 2), (False, 1)])
def test_torch_works_in_the_child_of_a_parent_that_used_its_threads(can_end_threads, threads, monkeypatch):
    if not can_end_threads:
        monkeypatch.setattr(processes._OpenMP, "_end_threads", lambda _: False)

    def compute():
        choose_device("cpu")
        return torch.ones(2**18).exp().numel(), torch.get_num_threads()

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        compute()
        assert in_fork(compute) == [(2**18, threads)]
        assert compute() == (2**18, 2)
    finally:
        torch.set_num_threads(before)


def test_a_child_that_lets_go_of_a_database_leaves_the_parent_its_files():
    held = [reldl.connect(databases.DATA / "people", memory_limit="8GB")]
    folder = held[0].snapshot().array_cache.folder
    assert in_fork(held.clear, gc.collect, folder.exists)[-1] is True
    held.clear()
    gc.collect()
    assert not folder.exists()


def test_a_fork_that_cannot_reach_cuda_says_so_or_takes_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(reldl.Error, match="fork of one that had used CUDA"):
        choose_device("cuda")


PRELOAD = """
import multiprocessing, sys
import reldl
from reldl.models.training import boosters

boosters.RUNS_APART = True
model = reldl.load(sys.argv[1], device="cpu")
with_stored_rows = reldl.load(sys.argv[3], device="cpu")

def score(sent):
    db = reldl.connect(sys.argv[2])
    return [each.predict(db)["prediction"].sum() for each in (model, sent)], "lightgbm" in sys.modules

with multiprocessing.get_context("fork").Pool(1) as pool:
    in_child = pool.apply_async(score, [model]).get(100)
assert in_child == score(model), in_child
assert not in_child[1]
"""


@pytest.mark.slow
def test_a_model_loaded_before_the_fork_scores_in_the_child_with_lightgbm_apart():
    command = [sys.executable, "-c", PRELOAD, STORED / "blend.model", databases.DATA / "people"]
    command.append(STORED / "edges_lone_table.model")
    subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "2"}, timeout=200)


def test_after_the_parent_has_read_a_database_every_source_and_sink_names_the_fork(tmp_path):
    db = reldl.connect(synthetic.shop(2000), schema=synthetic.SCHEMA, snapshot=tmp_path / "snapshot")
    scores = db.snapshot().frames["customers"]
    sent = pickle.dumps(db)
    assert_refused(
        lambda: reldl.connect(databases.DATA / "people"),
        db.snapshot,
        db.refresh,
        lambda: reldl.fit(db, "customers.age"),
        lambda: reldl.impute(db, "customers.age"),
        lambda: reldl.write(scores, tmp_path / "scores.parquet"),
        synthetic.shop,
    )
    # A pool whose worker cannot unpickle its task waits for ever.
    assert in_fork(lambda: type(pickle.loads(sent))) == [reldl.Database]

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from polars.testing import assert_frame_equal

import reldl
from reldl.models.training.devices import core_for_sampling
from tests.stored import cases, databases

STORED = Path(__file__).parents[2] / "stored" / "format_1"

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")


def at_once(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(job) for job in jobs]
        return [job.result() for job in running]


def threads_of_a_new_thread():
    return at_once(torch.get_num_threads)[0]


@pytest.mark.slow
def test_fits_at_once_give_the_scores_of_one_alone_and_leave_the_random_numbers():
    db = databases.shop(databases.SIMPLE_SHOP)
    network = reldl.GNN(channels=8, neighbors=(3,), aggregates=0, max_steps=12)

    def scores():
        return reldl.fit(db, cases.CHURN, model=network).predict(db)

    def load():
        return [reldl.load(STORED / "gin.model") for _ in range(3)]

    alone = scores()
    state = torch.get_rng_state()
    first, second, _ = at_once(scores, scores, load)
    assert_frame_equal(first, alone, check_exact=True)
    assert_frame_equal(second, alone, check_exact=True)
    assert torch.equal(torch.get_rng_state(), state)


def test_scores_come_between_the_steps_of_a_fit_and_at_full_precision(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    model = reldl.load(STORED / "gin.model", device="cpu")
    db = databases.shop(databases.SIMPLE_SHOP)
    matmul = torch.backends.mkldnn.matmul
    in_training, in_scoring = [], []
    training, scored = threading.Event(), threading.Event()
    network = model._fitted.ensemble.members["network"].gnn.network
    network.register_forward_hook(lambda *_: in_scoring.append(matmul.fp32_precision))

    def step(_):
        in_training.append(matmul.fp32_precision)
        training.set()
        if scored.is_set():
            raise KeyboardInterrupt
        time.sleep(0.05)

    def score():
        training.wait(60)
        model.predict(db)
        scored.set()

    wide = reldl.GNN(channels=128, neighbors=(1,), aggregates=0, batch_size=4, max_steps=500)
    with cases.after_each_step(step):
        fitted, _ = at_once(lambda: reldl.fit(db, cases.CHURN, model=wide, device="cpu"), score)
    assert any("an interrupt" in note for note in fitted.notes)
    assert set(in_training) == {"bf16"}
    assert in_scoring and "bf16" not in in_scoring


def test_one_model_and_an_unread_database_serve_many_threads():
    def answers(model, db):
        return [
            lambda: model.predict(db),
            lambda: model.embed(db),
            lambda: model.explain(db, 5).columns.sort("table", "column"),
        ]

    path = STORED / "skewed_mean_trees.model"
    alone = [answer() for answer in answers(reldl.load(path), databases.connect("shop"))]
    together = at_once(*answers(reldl.load(path), reldl.connect(databases.DATA / "shop")) * 2)
    for found, expected in zip(together, alone * 2, strict=True):
        assert_frame_equal(found, expected, check_exact=True)


def test_a_snapshot_works_a_result_out_once_for_all_threads():
    snapshot = reldl.connect(databases.DATA / "people").snapshot()

    def slowly():
        time.sleep(0.05)
        return object()

    assert len(set(at_once(*[lambda: snapshot.memoize("result", slowly)] * 4))) == 1


def test_the_core_left_for_sampling_is_taken_from_no_other_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with core_for_sampling(reldl.GNN()):
            assert torch.get_num_threads() == 2
            assert threads_of_a_new_thread() == 3
        assert torch.get_num_threads() == threads_of_a_new_thread() == 3
    finally:
        torch.set_num_threads(before)


def test_threads_share_one_copy_of_a_database():
    db = reldl.connect(databases.DATA / "shop")
    assert len(set(at_once(*[db.snapshot] * 4))) == 1

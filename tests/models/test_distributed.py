import os
import signal
import sys
from dataclasses import replace

import polars as pl
import pytest
import ray
import torch
from polars.testing import assert_frame_equal
from torch_frame.nn import ResNet
from torch_geometric.nn import GraphConv

import reldl
from reldl.models.distributed.cluster import join_cluster
from reldl.models.fitting import trainer
from reldl.models.training import checkpoints
from reldl.nn.rows import stype_encoders
from tests.shops import CHURN, QUICK, SCHEMA, database, frames

# Without dropout, workers take the very steps that one process takes. The batch does not halve evenly.
EXACT = replace(QUICK, dropout=0.0, batch_size=63)


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        join_cluster()
    yield
    ray.shutdown()


@pytest.fixture(scope="module")
def local():
    return reldl.fit(database(300), CHURN, model=EXACT)


def before_each_step(monkeypatch, act):
    """The objective travels to the workers, and takes `act` along."""
    fit_objective = trainer.fit_objective

    def watched(*arguments):
        objective = fit_objective(*arguments)

        class Watched(type(objective)):
            def losses(self, outputs, labels):
                if outputs.requires_grad and torch.distributed.is_initialized():
                    act(torch.distributed.get_rank())
                return super().losses(outputs, labels)

        return Watched(**vars(objective))

    monkeypatch.setattr(trainer, "fit_objective", watched)


@pytest.mark.slow
def test_two_workers_learn_what_one_process_does_though_one_is_killed(cluster, local, tmp_path, monkeypatch):
    def kill_once(rank):
        checkpoints._LEAST_PAUSE = checkpoints._PAUSE_PER_SECOND = 0
        with (tmp_path / str(rank)).open("a") as steps:
            steps.write(".")
        if rank == 0 and (tmp_path / "0").stat().st_size == 15:
            os.kill(os.getpid(), signal.SIGKILL)

    before_each_step(monkeypatch, kill_once)
    model = reldl.fit(database(300), CHURN, model=EXACT, workers=2)
    assert (tmp_path / "0").stat().st_size == EXACT.max_steps + 1
    assert_frame_equal(model.history.drop("seconds"), local.history.drop("seconds"), abs_tol=1e-4)
    assert_frame_equal(model.predict(database(300)), local.predict(database(300)), abs_tol=1e-4)


@pytest.mark.slow
def test_a_workers_error_reaches_the_user_without_a_restart(cluster, tmp_path, monkeypatch):
    def fail(rank):
        (tmp_path / str(os.getpid())).touch()
        raise reldl.Error("Put this right.")

    before_each_step(monkeypatch, fail)
    with pytest.raises(reldl.Error, match=r"^Put this right\.$"):
        reldl.fit(database(300), CHURN, model=EXACT, workers=1)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.slow
def test_batches_and_workers_give_the_local_scores_in_order(cluster, local, monkeypatch):
    whole = local.predict(database(300))
    monkeypatch.setattr("reldl.api.request._CHUNK", 16)
    batches = list(local.predict_batches(database(300)))
    assert max(x.height for x in batches) == 16 and whole["customer_id"].is_sorted()
    assert_frame_equal(pl.concat(batches), whole, abs_tol=1e-6)
    assert_frame_equal(local.predict(database(300), workers=2), pl.concat(batches), check_exact=True)


@pytest.mark.slow
def test_the_users_objects_reach_the_workers(cluster):
    def encoder(stats, names, channels):
        return ResNet(channels, channels, 1, stats, names, stype_encoders(), dropout_prob=0)

    db = reldl.connect(
        frames(300), schema=SCHEMA | {"customers": SCHEMA["customers"] | {"types": {"region": "text"}}}
    )
    config = replace(
        EXACT,
        encoder=encoder,
        text=lambda texts: [[len(x)] for x in texts],
        conv=GraphConv(8, 8),
        max_steps=3,
    )
    expected = reldl.fit(db, CHURN, model=config).predict(db)
    assert_frame_equal(
        reldl.fit(db, CHURN, model=config, workers=1).predict(db, workers=1), expected, abs_tol=1e-4
    )


def test_batches_fail_at_the_call_and_always_have_columns(local):
    with pytest.raises(reldl.Error, match="`entities` holds"):
        local.predict_batches(database(300), [-1])
    assert [x.shape for x in local.predict_batches(database(300), [])] == [(0, 3)]


@pytest.mark.slow
def test_the_local_cluster_is_on_loopback_without_the_server_that_asks_for_cloud_metadata(cluster):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    assert "dashboard" not in ray._private.worker._global_node.all_processes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 100_000}, "can hold only .* core"),
        ({"workers": 1000, "device": "cuda"}, "can hold only .* GPU"),
        ({"workers": 0}, "whole number"),
        ({"workers": True}, "whole number"),
        ({"workers": 2, "model": replace(QUICK, batch_size=1)}, "cannot be shared"),
    ],
)
@pytest.mark.slow
def test_workers_that_cannot_work_are_refused(cluster, options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.fit(database(300), CHURN, **options)


def test_workers_name_the_package_to_install(local, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(reldl.Error, match="pip install 'ray"):
        local.predict(database(300), workers=2)

"""Two Ray workers beside one process, what a killed worker costs, and what checkpoints cost.

python -m benchmarks.distributed
"""

import os
import signal
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

import reldl
from reldl import synthetic
from reldl.models.training.checkpoints import CheckpointFile
from reldl.models.training.objectives import Binary, fit_objective

CHURN = reldl.Task(synthetic.CHURN, entity="customers", horizon="30d")
# Slow enough a learner to outlast several checkpoints.
LONG = reldl.GNN(learning_rate=1e-5, max_steps=1000)
KILL_AT = 800


def accuracy(db):
    for seed in (0, 1):
        for workers in (None, 2):
            started = time.perf_counter()
            model = reldl.fit(db, CHURN, model="sage", seed=seed, workers=workers)
            last = model.history.row(-1, named=True)
            print(
                f"seed {seed}, workers {workers}: validation AUROC {model.evaluate('val')['auroc']:.4f}, "
                f"{last['examples'] / last['seconds']:,.0f} examples/s, {time.perf_counter() - started:.1f} s"
            )
    return model


def scores(db, model):
    with patch("reldl.api.request._CHUNK", 128):  # So that both workers get some.
        local, shared = (model.predict(db, workers=x)["prediction"] for x in (None, 2))
    print(f"largest difference of {len(local):,} scores: {(local - shared).abs().max()}")


def killed_worker(db, tally):
    class Counting(Binary):
        def losses(self, outputs, labels):
            if (
                outputs.requires_grad
                and torch.distributed.is_initialized()
                and not torch.distributed.get_rank()
            ):
                with tally.open("a") as file:
                    file.write(".")
                if tally.stat().st_size == KILL_AT:
                    os.kill(os.getpid(), signal.SIGKILL)
            return super().losses(outputs, labels)

    with patch("reldl.models.fitting.trainer.fit_objective", lambda *x: Counting(fit_objective(*x).log_odds)):
        last = reldl.fit(db, CHURN, model=LONG, workers=2).history.row(-1, named=True)
    lost = tally.stat().st_size - last["step"]
    print(f"killed at step {KILL_AT}: {lost} steps lost, or {lost * last['seconds'] / last['step']:.1f} s")


def checkpoint_cost(db, folder):
    write, seconds = CheckpointFile.write, []

    def timed(*arguments):
        started = time.perf_counter()
        write(*arguments)
        seconds.append(time.perf_counter() - started)

    started = time.perf_counter()
    with patch.object(CheckpointFile, "write", timed):
        reldl.fit(db, CHURN, model=LONG, checkpoint=folder)
    print(
        f"{len(seconds)} checkpoint writes took {sum(seconds):.2f} of {time.perf_counter() - started:.1f} s"
    )


def main():
    db = reldl.connect(synthetic.shop(2000), schema=synthetic.SCHEMA)
    scores(db, accuracy(db))
    with TemporaryDirectory() as folder:
        killed_worker(db, Path(folder, "steps"))
        checkpoint_cost(db, folder)


if __name__ == "__main__":
    main()

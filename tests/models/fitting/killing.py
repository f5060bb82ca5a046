"""Fits that are killed part of the way, to be resumed."""

import pytest
from polars.testing import assert_frame_equal

import reldl
from reldl.models.estimators import gbdt
from reldl.models.training import checkpoints
from reldl.models.training.state import State
from tests.shops import CHURN, QUICK, database


class Killed(BaseException):
    pass


class Work:
    """Counts the network's steps and the forests trained, and can end the fit before a given step."""

    def __init__(self, monkeypatch):
        self.steps, self.forests, self.kill_at = 0, 0, None
        descend, train_trees = State.descend, gbdt.train_trees

        def step(state, loss):
            if self.steps == self.kill_at:
                self.kill_at = None
                raise Killed
            self.steps += 1
            descend(state, loss)

        def counted(*arguments):
            self.forests += 1
            return train_trees(*arguments)

        monkeypatch.setattr(State, "descend", step)
        monkeypatch.setattr(gbdt, "train_trees", counted)

    def killed(self, after, folder, **options):
        self.kill_at = self.steps + after
        with pytest.raises(Killed):
            fit(folder, **options)


@pytest.fixture
def work(monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEAST_PAUSE", 0)
    monkeypatch.setattr(checkpoints, "_PAUSE_PER_SECOND", 0)
    return Work(monkeypatch)


def fit(folder, db=None, task=CHURN, model=QUICK, **options):
    return reldl.fit(db or database(300), task, model=model, checkpoint=folder, **options)


def assert_same(model, expected):
    assert_frame_equal(model.history.drop("seconds"), expected.history.drop("seconds"), check_exact=True)
    (header, tensors), (expected_header, expected_tensors) = model._fitted.stored(), expected._fitted.stored()
    assert header["ensemble"] == expected_header["ensemble"] and model.notes == expected.notes
    assert all(x.numpy().tobytes() == expected_tensors[name].numpy().tobytes() for name, x in tensors.items())

"""A hook that the loop has never heard of gets its turn at every point."""

from dataclasses import replace

import numpy as np

import reldl
from reldl.models.fitting.plan import Plan
from reldl.models.training.hooks import TrainingHook
from reldl.nn.batch import Extra
from tests.shops import CHURN, QUICK, database


class Noting(Plan, TrainingHook, Extra):
    opening_steps = 2

    def __init__(self):
        self.calls = []
        self.drawn = []

    def training_data(self, training_data, context):
        return training_data.with_hook(self)

    def draw_weights(self, weights):
        return weights * (np.arange(len(weights)) % 2)

    def opening_weights(self, weights, step):
        return weights * (np.arange(len(weights)) < 10)

    def batch(self, batch, indices):
        self.calls.append("batch")
        self.drawn.append(indices)
        return batch.with_extra(self)

    def before_head(self, states):
        self.calls.append("head")
        return states

    def combine_losses(self, against, batch):
        assert batch.extra(Noting) is self
        self.calls.append("combine")
        return against

    def weigh_losses(self, losses, indices):
        self.calls.append("weigh")
        return losses

    def before_scoring(self, network, loader):
        self.calls.append("scoring")


def test_a_hook_chooses_the_examples_and_sees_each_batch_loss_and_validation():
    hook = Noting()
    reldl.fit(database(300), CHURN, model=replace(QUICK, max_steps=3), plans=[hook], refit=False)
    assert hook.calls == ["batch", "head", "combine", "weigh"] * 3 + ["scoring"]
    assert (np.concatenate(hook.drawn) % 2 == 1).all()
    assert [indices.max() < 10 for indices in hook.drawn] == [True, True, False]

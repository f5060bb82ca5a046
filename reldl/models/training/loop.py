"""The training loop of every network, and scoring in batches."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from reldl.features.graph.walk import CUTOFF
from reldl.models.training.budget import Budget, Curve
from reldl.models.training.checkpoints import CheckpointFile
from reldl.models.training.devices import (
    bfloat16_products,
    core_for_sampling,
    mixed_precision,
    on_device,
    repeatable,
)
from reldl.models.training.drawing import batch_size, draw_batches
from reldl.models.training.examples import Examples
from reldl.models.training.hooks import LossesAgainst, TrainingData
from reldl.models.training.loader import Loader
from reldl.models.training.process_group import ALONE, ProcessGroup
from reldl.models.training.state import State
from reldl.nn.batch import Batch
from reldl.nn.network import Learner
from reldl.nn.own import name_of
from reldl.nn.penalties import WithPenalties
from reldl.utils.jit import Array
from reldl.utils.processes import torch_state

_SCORING_BATCH = 512
_MOST_VALIDATION = 8192
_PATIENCE = 4
"""Training stops after so many validations without a gain."""


def train_network(
    network: Learner,
    loader: Loader,
    training_data: TrainingData,
    budget: Budget,
    checkpoint_file: CheckpointFile,
    group: ProcessGroup = ALONE,
) -> Curve:
    """Leave the network at the running average of its weights that did best on the validation labels.

    Without any, train for `max_steps`. It goes on from what the checkpoint file holds, and saves there as it goes.
    """
    return _Loop(network, loader, training_data, budget, checkpoint_file, group).run()


@torch.no_grad()
def outputs_for(network: Learner, loader: Loader, seeds: Array, features: Array) -> Tensor:
    """The network's outputs for one or more seeds, on the CPU."""
    network.eval()
    # Seeds of one cutoff share the most neighbours.
    order = np.argsort(seeds[:, CUTOFF], kind="stable")
    batch_indices = np.array_split(order, math.ceil(len(order) / _SCORING_BATCH))
    outputs = []
    with core_for_sampling(network.config):
        for _, batch in loader.batches(seeds, features, batch_indices):
            # Not during another thread's training step, which may have lowered the precision.
            with torch_state.held():
                outputs.append(network(batch))
    return torch.cat(outputs).cpu()[np.argsort(order)]


def training_losses(training_data: TrainingData, batch: Batch, indices: Array, outputs: Tensor) -> Tensor:
    """The loss of each output of a batch, which holds the training examples at `indices`."""

    def weighed_losses(label_indices: Array) -> Tensor:
        labels = on_device(training_data.examples.labels[label_indices], outputs.device)
        losses = training_data.objective.losses(outputs, labels)
        for hook in training_data.hooks:
            losses = hook.weigh_losses(losses, label_indices)
        return losses

    against: LossesAgainst = weighed_losses
    for hook in training_data.hooks:
        against = hook.combine_losses(against, batch)
    return against(indices)


class _Loop:
    """One run of training. Every process of the group has its own, and they take each step together."""

    def __init__(
        self,
        network: Learner,
        loader: Loader,
        training_data: TrainingData,
        budget: Budget,
        checkpoint_file: CheckpointFile,
        group: ProcessGroup,
    ) -> None:
        self.config = network.config
        self.loader = loader
        self.training_data = training_data
        self.budget = budget
        self.checkpoint_file = checkpoint_file
        self.group = group
        self.batch_size = batch_size(self.config, len(training_data.examples))

        self.validation: Examples | None = None
        self.scored_per_validation = sum(hook.examples_before_scoring for hook in training_data.hooks)
        if training_data.validation:
            self.validation = training_data.validation.at_most(_MOST_VALIDATION, budget.seed)
            self.scored_per_validation += len(self.validation)
        steps_per_epoch = len(training_data.examples) // self.batch_size
        # Scoring is about three times as fast as training, so validation takes at most a quarter of the time.
        self.interval = max(min(steps_per_epoch, 32), self.scored_per_validation // self.batch_size, 10)

        self.state = State(network, self.config)
        if stored := checkpoint_file.read():
            self.state.restore(*stored)
        self.forward = group.averaging(WithPenalties(network.train()))

    def run(self) -> Curve:
        state = self.state
        title = f"Training {name_of(self.config.conv)}"
        with self.budget.training(title, "examples") as bar, core_for_sampling(self.config):
            started = time.perf_counter()
            for indices, batch in self._remaining_batches():
                self._learn_from(indices, batch)
                state.seconds += time.perf_counter() - started
                bar.update(self.batch_size)
                if not self._finish_step(bar):
                    break
                started = time.perf_counter()
        if not state.best:
            with repeatable(self.budget.seed, self.loader.device):
                self._prepare_scoring()
        state.network.load_state_dict(state.best or state.averaged.state_dict())
        return state.curve

    def _remaining_batches(self) -> Iterator[tuple[Array, Batch]]:
        """This process's share of each step that is still to be taken."""
        drawn = draw_batches(self.training_data, self.batch_size, self.budget.seed)
        remaining = islice(drawn, self.state.step, self.config.max_steps)
        examples = self.training_data.examples
        return self.loader.batches(examples.seeds, examples.features, map(self.group.share, remaining))

    def _learn_from(self, indices: Array, batch: Batch) -> None:
        with self._turn():
            for hook in self.training_data.hooks:
                batch = hook.batch(batch, indices)
            with mixed_precision(self.config, self.loader.device):
                outputs, penalty = self.forward(batch)
            losses = training_losses(self.training_data, batch, indices, outputs.float())
            self.state.descend(losses.sum() * (self.group.size / self.batch_size) + penalty)

    def _finish_step(self, bar: "tqdm[Any]") -> bool:
        """Validate and save where that is due. Return whether to take another step."""
        step = self.state.step
        is_last = step == self.config.max_steps
        is_late = not is_last and self._is_out_of_time()
        # During the opening steps the network is too sure of itself, so nothing is validated.
        is_due = is_last or (step > self.training_data.opening_steps and step % self.interval == 0)
        if is_due:
            self._validate(bar)
        if is_last or self.state.curve.stalled(_PATIENCE):
            return False
        if self.group.rank == 0:
            self.checkpoint_file.update(self.state.stored, now=is_late)
        # After saving, since a fit that had not run out of time would not validate here.
        if is_late and not is_due:
            self._validate(bar)
        return not is_late

    def _is_out_of_time(self) -> bool:
        """Whether any process has only enough time left for the scoring that must follow."""
        seconds_per_example = self.state.seconds / (self.state.step * self.batch_size)
        to_score = self.training_data.to_score * self.group.size + self.scored_per_validation
        must_stop = self.budget.must_stop(to_score * seconds_per_example / 2)
        return bool(self.group.total(must_stop, self.loader.device))

    def _validate(self, bar: "tqdm[Any]") -> None:
        if not self.validation:
            return
        with self._turn():
            self._prepare_scoring()
            self.state.record(self._mean_loss(self.validation), self.batch_size)
        bar.set_postfix_str(f"validation loss {min(self.state.curve.val_loss):.4f}")

    def _prepare_scoring(self) -> None:
        for hook in self.training_data.hooks:
            hook.before_scoring(self.state.averaged, self.loader)

    def _mean_loss(self, examples: Examples) -> float:
        """The averaged network's loss. Each process scores its share of the examples."""
        share = examples[self.group.share(np.arange(len(examples)))]
        total = 0.0
        if len(share):
            outputs = outputs_for(self.state.averaged, self.loader, share.seeds, share.features)
            total = float(share.losses(self.training_data.objective, outputs).sum())
        return self.group.total(total, self.loader.device) / len(examples)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Hold torch's shared state for one step only, so that other threads fit and score between."""
        # Each step draws from a stream of its own, so that no generator's state needs saving.
        entropy = (self.budget.seed, self.state.step, self.group.rank)
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        with repeatable(seed, self.loader.device), bfloat16_products(self.config, self.loader.device):
            yield

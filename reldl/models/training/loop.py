"""The training loop of every network."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from reldl.features.graph.walk import CUTOFF
from reldl.models.training.budget import Budget, Curve
from reldl.models.training.checkpoints import CheckpointFile
from reldl.models.training.devices import bfloat16_products, core_for_sampling, mixed_precision, repeatable
from reldl.models.training.examples import Examples
from reldl.models.training.loader import Loader
from reldl.models.training.objectives import Objective
from reldl.models.training.process_group import ALONE, ProcessGroup
from reldl.models.training.retrieval import Retrieval
from reldl.models.training.state import State
from reldl.nn.config import GNN
from reldl.nn.network import Batch, Network
from reldl.nn.own import name_of
from reldl.nn.penalties import WithPenalties
from reldl.utils.jit import Array
from reldl.utils.processes import torch_state

_SCORING_BATCH = 512
_MOST_VALIDATION = 8192
_PATIENCE = 4


@dataclass(frozen=True)
class TrainingData:
    """What a network learns from."""

    objective: Objective
    examples: Examples
    validation: Examples | None
    to_score: int
    """How many examples to keep time in hand for."""
    gap: int = 0
    """Beyond the horizon, the longest from where a seed's inputs stop until its label is known."""
    alterations: tuple[Callable[[Batch], Batch], ...] = ()
    """Applied in turn to each training batch, with torch's random numbers seeded by the step."""
    emphasis: Array | None = None
    """How much more often each example is drawn. Its loss counts that much less, so the optimum stays."""
    admitted: Array | None = None
    """The step from which each example may be drawn."""
    hints: Array | None = None
    """Each example's `Batch.hints`."""

    @property
    def chances(self) -> Array:
        """Examples are drawn in proportion to these."""
        return self.examples.weights if self.emphasis is None else self.examples.weights * self.emphasis


@torch.no_grad()
def outputs_for(network: Network, loader: Loader, seeds: Array, summaries: Array) -> Tensor:
    """The network's outputs for one or more seeds, on the CPU."""
    network.eval()
    # Seeds of one cutoff share the most neighbours.
    order = np.argsort(seeds[:, CUTOFF], kind="stable")
    parts = np.array_split(order, math.ceil(len(order) / _SCORING_BATCH))
    outputs = []
    with core_for_sampling(network.config):
        for _, batch in loader.batches(seeds, summaries, parts):
            # Not during another thread's training step, which may have lowered the precision.
            with torch_state.held():
                outputs.append(network(batch))
    return torch.cat(outputs).cpu()[np.argsort(order)]


def train_network(
    network: Network,
    loader: Loader,
    training_data: TrainingData,
    budget: Budget,
    slot: CheckpointFile,
    team: ProcessGroup = ALONE,
) -> Curve:
    """Leave the network at the running average of its weights that did best on the validation labels.

    Without any, train for `max_steps`. It goes on from what `slot` holds, and saves there as it goes.
    """
    config, examples, device = network.config, training_data.examples, loader.device
    size, state = batch_size(config, len(examples)), State(network, config)
    checked = training_data.validation and training_data.validation.at_most(_MOST_VALIDATION, budget.seed)
    recall = (
        Retrieval(loader, training_data.objective, examples, training_data.gap, budget.seed)
        if config.across
        else None
    )
    per_check = len(checked or ()) + len(recall or ())
    # Scoring is about three times as fast as training, so checks take at most a quarter of the time.
    interval = max(min(len(examples) // size, 32), per_check // size, 10)

    @contextmanager
    def turn() -> Iterator[None]:
        """Torch's shared state is held for a step at a time, so that other threads fit and score between."""
        seed = _step_seed(budget.seed, state.step, team.rank)
        with repeatable(seed, device), bfloat16_products(config, device):
            yield

    @turn()
    def check(validation: Examples) -> None:
        if recall:
            recall.store_in(state.averaged)
        state.record(_loss(state.averaged, loader, training_data.objective, validation, team), size)

    @turn()
    def learn_from(part: Array, batch: Batch) -> None:
        if training_data.hints is not None:
            batch = replace(batch, hints=_on(device, training_data.hints[part]))
        for alter in training_data.alterations:
            batch = alter(batch)
        with mixed_precision(config, device):
            outputs, penalty = forward(replace(batch, answers=recall.answers(part)) if recall else batch)
        losses = _training_losses(training_data, part, outputs.float(), batch.mixing)
        state.descend(losses.sum() * (team.size / size) + penalty)

    if stored := slot.read():
        state.restore(*stored)
    parts = map(team.share, islice(_drawn(training_data, size, budget.seed), state.step, config.max_steps))
    # Until every example is admitted the network is too sure of itself, so nothing is checked.
    opening = 0 if training_data.admitted is None else training_data.admitted.max()
    forward = team.averaging(WithPenalties(network.train()))
    with budget.training(f"Training {name_of(config.conv)}", "examples") as bar, core_for_sampling(config):
        started = time.perf_counter()
        for part, batch in loader.batches(examples.seeds, examples.summaries, parts):
            learn_from(part, batch)
            state.seconds += time.perf_counter() - started
            bar.update(size)
            scoring = (
                (training_data.to_score * team.size + per_check) * state.seconds / (state.step * size) / 2
            )
            last = state.step == config.max_steps
            late = not last and bool(team.total(budget.must_stop(scoring), device))
            due = last or (state.step > opening and state.step % interval == 0)
            if checked and due:
                check(checked)
                bar.set_postfix_str(f"validation loss {min(state.curve.val_loss):.4f}")
            if last or state.curve.stalled(_PATIENCE):
                break
            if team.rank == 0:
                slot.update(state.stored, now=late)
            if late:
                # After saving, since a fit that had not run out of time would make no check here.
                if checked and not due:
                    check(checked)
                break
            started = time.perf_counter()
    if recall and not state.best:
        with repeatable(budget.seed, device):
            recall.store_in(state.averaged)
    network.load_state_dict(state.best or state.averaged.state_dict())
    return state.curve


def batch_size(config: GNN, examples: int) -> int:
    # Across rows, the batch is all that an example can attend to in training.
    usual = 512 if config.across else int(np.clip(examples // 64, 64, 512))
    return min(config.batch_size or usual, examples)


def _training_losses(
    training_data: TrainingData, part: Array, outputs: Tensor, mixing: Tensor | None
) -> Tensor:
    def against(places: Array) -> Tensor:
        losses = training_data.objective.losses(
            outputs, _on(outputs.device, training_data.examples.labels[places])
        )
        return (
            losses
            if training_data.emphasis is None
            else losses / _on(outputs.device, training_data.emphasis[places])
        )

    return (
        against(part) if mixing is None else against(part) * (1 - mixing) + against(np.roll(part, 1)) * mixing
    )


def _on(device: torch.device, array: Array) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def _loss(
    network: Network, loader: Loader, objective: Objective, examples: Examples, team: ProcessGroup
) -> float:
    mine, total = examples[team.share(np.arange(len(examples)))], 0.0
    if len(mine):
        total = float(mine.losses(objective, outputs_for(network, loader, mine.seeds, mine.summaries)).sum())
    return team.total(total, loader.device) / len(examples)


def _step_seed(*entropy: int) -> int:
    """Each step draws from a stream of its own, so that no generator's state needs saving."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


def _drawn(training_data: TrainingData, size: int, seed: int) -> Iterator[Array]:
    weights = training_data.chances
    if training_data.admitted is not None:
        random = np.random.default_rng(seed)
        for step in range(training_data.admitted.max()):
            chances = weights * (training_data.admitted <= step)
            yield random.choice(len(weights), size, p=chances / chances.sum())
    yield from _shuffled(weights, size, seed)


def _shuffled(weights: Array, size: int, seed: int) -> Iterator[Array]:
    """Batches in which examples come up in proportion to their weights, as evenly as can be."""
    random, ends = np.random.default_rng(seed), weights.cumsum()
    count = len(weights) - len(weights) % size
    while True:
        drawn = np.searchsorted(ends, (np.arange(count) + random.random()) * ends[-1] / count, "right")
        yield from random.permutation(drawn.clip(max=len(weights) - 1)).reshape(-1, size)

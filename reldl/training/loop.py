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

from reldl.graph.kernel import Array
from reldl.graph.walk import CUTOFF
from reldl.nn.config import GNN
from reldl.nn.network import Batch, Network
from reldl.nn.own import name_of
from reldl.nn.penalties import WithPenalties
from reldl.processes import torch_state
from reldl.training.checkpoints import Slot
from reldl.training.control import Control, Curve
from reldl.training.devices import bfloat16_products, core_for_sampling, mixed_precision, repeatable
from reldl.training.examples import Examples
from reldl.training.loader import Loader
from reldl.training.objectives import Objective
from reldl.training.recall import Recall
from reldl.training.state import State
from reldl.training.team import ALONE, Team

_SCORING_BATCH = 512
_MOST_VALIDATION = 8192
_PATIENCE = 4


@dataclass(frozen=True)
class Lesson:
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
    network: Network, loader: Loader, lesson: Lesson, control: Control, slot: Slot, team: Team = ALONE
) -> Curve:
    """Leave the network at the running average of its weights that did best on the validation labels.

    Without any, train for `max_steps`. It goes on from what `slot` holds, and saves there as it goes.
    """
    config, examples, device = network.config, lesson.examples, loader.device
    size, state = batch_size(config, len(examples)), State(network, config)
    checked = lesson.validation and lesson.validation.at_most(_MOST_VALIDATION, control.seed)
    recall = Recall(loader, lesson.objective, examples, lesson.gap, control.seed) if config.across else None
    per_check = len(checked or ()) + len(recall or ())
    # Scoring is about three times as fast as training, so checks take at most a quarter of the time.
    interval = max(min(len(examples) // size, 32), per_check // size, 10)

    @contextmanager
    def turn() -> Iterator[None]:
        """Torch's shared state is held for a step at a time, so that other threads fit and score between."""
        seed = _step_seed(control.seed, state.step, team.rank)
        with repeatable(seed, device), bfloat16_products(config, device):
            yield

    @turn()
    def check(validation: Examples) -> None:
        if recall:
            recall.store_in(state.averaged)
        state.record(_loss(state.averaged, loader, lesson.objective, validation, team), size)

    @turn()
    def learn_from(part: Array, batch: Batch) -> None:
        if lesson.hints is not None:
            batch = replace(batch, hints=_on(device, lesson.hints[part]))
        for alter in lesson.alterations:
            batch = alter(batch)
        with mixed_precision(config, device):
            outputs, penalty = forward(replace(batch, answers=recall.answers(part)) if recall else batch)
        losses = _training_losses(lesson, part, outputs.float(), batch.mixing)
        state.descend(losses.sum() * (team.size / size) + penalty)

    if stored := slot.read():
        state.restore(*stored)
    parts = map(team.share, islice(_drawn(lesson, size, control.seed), state.step, config.max_steps))
    # Until every example is admitted the network is too sure of itself, so nothing is checked.
    opening = 0 if lesson.admitted is None else lesson.admitted.max()
    forward = team.averaging(WithPenalties(network.train()))
    with control.training(f"Training {name_of(config.conv)}", "examples") as bar, core_for_sampling(config):
        started = time.perf_counter()
        for part, batch in loader.batches(examples.seeds, examples.summaries, parts):
            learn_from(part, batch)
            state.seconds += time.perf_counter() - started
            bar.update(size)
            scoring = (lesson.to_score * team.size + per_check) * state.seconds / (state.step * size) / 2
            last = state.step == config.max_steps
            late = not last and bool(team.total(control.must_stop(scoring), device))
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
        with repeatable(control.seed, device):
            recall.store_in(state.averaged)
    network.load_state_dict(state.best or state.averaged.state_dict())
    return state.curve


def batch_size(config: GNN, examples: int) -> int:
    # Across rows, the batch is all that an example can attend to in training.
    usual = 512 if config.across else int(np.clip(examples // 64, 64, 512))
    return min(config.batch_size or usual, examples)


def _training_losses(lesson: Lesson, part: Array, outputs: Tensor, mixing: Tensor | None) -> Tensor:
    def against(places: Array) -> Tensor:
        losses = lesson.objective.losses(outputs, _on(outputs.device, lesson.examples.labels[places]))
        return losses if lesson.emphasis is None else losses / _on(outputs.device, lesson.emphasis[places])

    return (
        against(part) if mixing is None else against(part) * (1 - mixing) + against(np.roll(part, 1)) * mixing
    )


def _on(device: torch.device, array: Array) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def _loss(network: Network, loader: Loader, objective: Objective, examples: Examples, team: Team) -> float:
    mine, total = examples[team.share(np.arange(len(examples)))], 0.0
    if len(mine):
        total = float(mine.losses(objective, outputs_for(network, loader, mine.seeds, mine.summaries)).sum())
    return team.total(total, loader.device) / len(examples)


def _step_seed(*entropy: int) -> int:
    """Each step draws from a stream of its own, so that no generator's state needs saving."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


def _drawn(lesson: Lesson, size: int, seed: int) -> Iterator[Array]:
    weights = lesson.chances
    if lesson.admitted is not None:
        random = np.random.default_rng(seed)
        for step in range(lesson.admitted.max()):
            chances = weights * (lesson.admitted <= step)
            yield random.choice(len(weights), size, p=chances / chances.sum())
    yield from _shuffled(weights, size, seed)


def _shuffled(weights: Array, size: int, seed: int) -> Iterator[Array]:
    """Batches in which examples come up in proportion to their weights, as evenly as can be."""
    random, ends = np.random.default_rng(seed), weights.cumsum()
    count = len(weights) - len(weights) % size
    while True:
        drawn = np.searchsorted(ends, (np.arange(count) + random.random()) * ends[-1] / count, "right")
        yield from random.permutation(drawn.clip(max=len(weights) - 1)).reshape(-1, size)

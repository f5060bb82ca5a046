"""The training loop."""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from reldl.errors import Error
from reldl.graph.kernel import Array
from reldl.graph.walk import CUTOFF
from reldl.nn.config import GNN
from reldl.nn.network import Network
from reldl.training.loader import Loader
from reldl.training.objectives import Objective

_SCORING_BATCH = 512
_MOST_VALIDATION = 8192
_WARM_UP = 20
_PATIENCE = 6
_AVERAGE_OVER = 200
_WEIGHT_DECAY = 0.05


@dataclass(frozen=True)
class Examples:
    seeds: Array
    labels: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, places: Array) -> "Examples":
        return Examples(self.seeds[places], self.labels[places], self.weights[places])

    def loss(self, objective: Objective, outputs: Tensor) -> Tensor:
        labels, weights = (torch.from_numpy(x).to(outputs.device) for x in (self.labels, self.weights))
        return (objective.losses(outputs, labels) * weights.float()).mean()


@dataclass
class History:
    """One entry for each check on the validation set."""

    step: list[int] = field(default_factory=list)
    examples: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    """Spent on training steps so far, sampling included."""
    train_loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)


@torch.no_grad()
def outputs_for(network: Network, loader: Loader, seeds: Array) -> Tensor:
    """The network's outputs for one or more seeds, on the CPU."""
    network.eval()
    # Seeds of one cutoff share the most neighbours.
    order = np.argsort(seeds[:, CUTOFF], kind="stable")
    parts = np.array_split(order, math.ceil(len(order) / _SCORING_BATCH))
    outputs = torch.cat([network(batch) for _, batch in loader.batches(seeds, parts)]).cpu()
    return outputs[np.argsort(order)]


def train(
    network: Network,
    loader: Loader,
    objective: Objective,
    examples: Examples,
    validation: Examples,
    config: GNN,
    seed: int,
    progress: bool | None,
) -> History:
    """Train until the validation loss stops falling, and leave the network at its best averaged weights."""
    random = np.random.default_rng(seed)
    size = min(config.batch_size or int(np.clip(len(examples) // 64, 64, 512)), len(examples))
    checked = validation[random.permutation(len(validation))[:_MOST_VALIDATION]]
    # Scoring is about three times as fast as training, so checks take at most a quarter of the time.
    interval = max(min(len(examples) // size, 32), len(checked) // size, 10)
    averaged, history = copy.deepcopy(network), History()
    weights: list[Tensor] = list(network.parameters())
    averages: list[Tensor] = list(averaged.parameters())
    optimizer = torch.optim.AdamW(weights, config.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
    batches = loader.batches(examples.seeds, islice(_shuffled(len(examples), size, random), config.max_steps))
    best, losses, seconds, resumed = network.state_dict(), [], 0.0, time.perf_counter()
    network.train()
    with tqdm(desc="Training", unit=" examples", unit_scale=True, disable=_hidden(progress)) as bar:
        for step, (part, batch) in enumerate(batches, 1):
            optimizer.param_groups[0]["lr"] = config.learning_rate * min(step / _WARM_UP, 1)
            optimizer.zero_grad()
            loss = examples[part].loss(objective, network(batch))
            loss.backward()
            optimizer.step()
            with torch.no_grad():
                torch._foreach_lerp_(averages, weights, max(4 / (step + 3), 1 / _AVERAGE_OVER))
            losses.append(loss.detach())
            bar.update(size)
            if step % interval and step < config.max_steps:
                continue
            history.train_loss.append(float(torch.stack(losses).mean()))
            seconds += time.perf_counter() - resumed
            history.step.append(step)
            history.examples.append(step * size)
            history.seconds.append(seconds)
            history.val_loss.append(
                float(checked.loss(objective, outputs_for(averaged, loader, checked.seeds)))
            )
            if not math.isfinite(history.val_loss[-1]):
                raise Error("Training diverged. Lower the `learning_rate` of the GNN.")
            bar.set_postfix_str(f"best validation loss {min(history.val_loss):.4f}")
            since_best = len(history.val_loss) - 1 - int(np.argmin(history.val_loss))
            if since_best == 0:
                best = copy.deepcopy(averaged.state_dict())
            elif since_best >= _PATIENCE:
                break
            losses, resumed = [], time.perf_counter()
    network.load_state_dict(best)
    return history


def _shuffled(count: int, size: int, random: np.random.Generator) -> Iterator[Array]:
    while True:
        yield from random.permutation(count)[: count - count % size].reshape(-1, size)


def _hidden(progress: bool | None) -> bool | None:
    """tqdm's `disable`, for which None means anywhere but in a terminal or a notebook."""
    return None if progress is None else not progress

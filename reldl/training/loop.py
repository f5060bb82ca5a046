"""The training loop of every network."""

import copy
import math
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from reldl.errors import Error
from reldl.graph.kernel import Array
from reldl.graph.walk import CUTOFF
from reldl.nn.config import GNN
from reldl.nn.network import Network
from reldl.training.control import Control, Curve
from reldl.training.devices import bfloat16_products, core_for_sampling
from reldl.training.examples import Examples
from reldl.training.loader import Loader
from reldl.training.objectives import Objective

_SCORING_BATCH = 512
_MOST_VALIDATION = 8192
_WARM_UP = 20
_PATIENCE = 4
_AVERAGE_OVER = 200
_WEIGHT_DECAY = 0.05


@torch.no_grad()
def outputs_for(network: Network, loader: Loader, seeds: Array, summaries: Array) -> Tensor:
    """The network's outputs for one or more seeds, on the CPU."""
    network.eval()
    # Seeds of one cutoff share the most neighbours.
    order = np.argsort(seeds[:, CUTOFF], kind="stable")
    parts = np.array_split(order, math.ceil(len(order) / _SCORING_BATCH))
    with core_for_sampling(network.config):
        outputs = torch.cat([network(batch) for _, batch in loader.batches(seeds, summaries, parts)]).cpu()
    return outputs[np.argsort(order)]


def train_network(
    network: Network,
    loader: Loader,
    objective: Objective,
    examples: Examples,
    validation: Examples | None,
    config: GNN,
    control: Control,
    to_score: int = 0,
) -> Curve:
    """Leave the network at the running average of its weights that did best on the validation labels.

    Without any, train for `config.max_steps`. Time is kept in hand to score `to_score` examples.
    """
    size = batch_size(config, len(examples))
    checked = validation and validation.at_most(_MOST_VALIDATION, control.seed)
    # Scoring is about three times as fast as training, so checks take at most a quarter of the time.
    interval = max(min(len(examples) // size, 32), len(checked or ()) // size, 10)
    averaged, curve, best = copy.deepcopy(network), Curve(), None
    weights: list[Tensor] = list(network.parameters())
    averages: list[Tensor] = list(averaged.parameters())
    optimizer = torch.optim.AdamW(weights, config.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
    parts = islice(_shuffled(examples.weights, size, control.seed), config.max_steps)
    started, checking = time.perf_counter(), 0.0
    network.train()
    with (
        control.training(f"Training {config.conv}", "examples") as bar,
        bfloat16_products(config, loader.device),
        core_for_sampling(config),
    ):
        for step, (part, batch) in enumerate(loader.batches(examples.seeds, examples.summaries, parts), 1):
            optimizer.param_groups[0]["lr"] = config.learning_rate * min(step / _WARM_UP, 1)
            optimizer.zero_grad()
            labels = torch.from_numpy(examples.labels[part]).to(loader.device, non_blocking=True)
            objective.losses(network(batch), labels).mean().backward()
            optimizer.step()
            with torch.no_grad():
                torch._foreach_lerp_(averages, weights, max(4 / (step + 3), 1 / _AVERAGE_OVER))
            bar.update(size)
            seconds = time.perf_counter() - started - checking
            scoring = (to_score + len(checked or ())) * seconds / (step * size) / 2
            last = step == config.max_steps or control.must_stop(scoring)
            if checked and (last or step % interval == 0):
                outputs = outputs_for(averaged, loader, checked.seeds, checked.summaries)
                curve.add(step, step * size, seconds, float(checked.losses(objective, outputs).mean()))
                if not math.isfinite(curve.val_loss[-1]):
                    raise Error("Training diverged. Lower the `learning_rate` of the GNN.")
                if curve.best_step == step:
                    best = copy.deepcopy(averaged.state_dict())
                bar.set_postfix_str(f"validation loss {min(curve.val_loss):.4f}")
                checking = time.perf_counter() - started - seconds
            if last or curve.stalled(_PATIENCE):
                break
    network.load_state_dict(best or averaged.state_dict())
    return curve


def batch_size(config: GNN, examples: int) -> int:
    return min(config.batch_size or int(np.clip(examples // 64, 64, 512)), examples)


def _shuffled(weights: Array, size: int, seed: int) -> Iterator[Array]:
    """Batches in which examples come up in proportion to their weights, as evenly as can be."""
    random, ends = np.random.default_rng(seed), weights.cumsum()
    count = len(weights) - len(weights) % size
    while True:
        drawn = np.searchsorted(ends, (np.arange(count) + random.random()) * ends[-1] / count, "right")
        yield from random.permutation(drawn.clip(max=len(weights) - 1)).reshape(-1, size)

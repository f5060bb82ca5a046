"""The training examples that a network attends to, with `GNN(across=...)`."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from reldl.features.graph.walk import CUTOFF, NODE
from reldl.models.training.examples import Examples
from reldl.models.training.loader import Loader
from reldl.models.training.objectives import Mean, Multiclass, Multilabel, Objective, SkewedMean
from reldl.nn.memory import Answers, RetrievalBank
from reldl.nn.network import Network
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, NEVER, NOW

_MOST_STORED = 8192
_AT_ONCE = 512
_TIMELESS = NEVER, NOW
"""The cutoffs of a database without time, and of a lone table that has been given edges."""


@dataclass(frozen=True)
class Retrieval:
    loader: Loader
    objective: Objective
    examples: Examples
    gap: int
    seed: int

    def __len__(self) -> int:
        return min(int(np.count_nonzero(self.examples.weights)), _MOST_STORED)

    def answers(self, places: Array) -> Answers:
        found = (
            _coded(self.objective, self.examples.labels[places]),
            self._hidden_until(self.examples.seeds[places]),
        )
        return Answers(*(torch.from_numpy(x).to(self.loader.device) for x in found))

    @torch.no_grad()
    def store_in(self, network: Network) -> None:
        """Give the network the examples, as its present weights represent them."""
        examples, states, contents = self.examples, [], []
        # A draw in proportion to the weights, as the batches are.
        luck = examples.weights / np.random.default_rng(self.seed).exponential(size=len(examples))
        places = np.sort(np.argsort(-luck)[: len(self)])
        parts = np.array_split(places, math.ceil(len(places) / _AT_ONCE))
        for _, batch in self.loader.batches(examples.seeds, examples.summaries, parts):
            assert batch.stamps
            states.append(network.eval().represent(batch))
            contents.append(batch.stamps.contents)
        network.memory = RetrievalBank(torch.cat(states), torch.cat(contents), self.answers(places))

    @cached_property
    def _is_timeless(self) -> bool:
        return bool(np.isin(self.examples.seeds[:, CUTOFF], _TIMELESS).all())

    def _hidden_until(self, seeds: Array) -> Array:
        """The last instant of each label's window. The loader's unit is the horizon, if the task has one."""
        if self._is_timeless:
            return np.full(len(seeds), ALWAYS)
        sampler, cutoffs = self.loader.sampler, seeds[:, CUTOFF]
        times = sampler.graph.nodes[sampler.entity].times
        # A row that is labelled as of its own time may become visible later: a date does at the end of its day.
        shown = np.where(seeds[:, NODE] < len(times), times.take(seeds[:, NODE], mode="clip"), ALWAYS)
        ends = np.maximum(cutoffs + self.gap - 1, shown) + self.loader.unit
        return np.where(cutoffs == NEVER, NEVER, ends)


def _coded(objective: Objective, labels: Array) -> Array:
    """`[examples, outputs]`. Numbers are compressed, so that no huge label drowns the others."""
    if isinstance(objective, Multiclass):
        coded = labels[:, None] == np.arange(objective.outputs)
    elif isinstance(objective, Multilabel):
        coded = 2.0 * labels - 1
    elif isinstance(objective, Mean):
        coded = np.arcsinh((labels - objective.centre) / objective.scale)
    elif isinstance(objective, SkewedMean):
        coded = np.arcsinh(labels / objective.mean)
    else:
        raise Error("`across` needs binary, multiclass, multilabel or regression labels. Leave it out.")
    return np.asarray(coded, np.float32).reshape(len(labels), objective.outputs)

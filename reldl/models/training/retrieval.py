"""The hooks by which a network with `GNN(across=...)` gets the training examples that it attends to."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from reldl.features.graph.walk import CUTOFF, NODE
from reldl.models.training.devices import on_device
from reldl.models.training.examples import Examples
from reldl.models.training.hooks import TrainingHook
from reldl.models.training.loader import Loader
from reldl.models.training.objectives import Mean, Multiclass, Multilabel, Objective, SkewedMean
from reldl.nn.across import AcrossRows, Answers, RetrievalBank, Stamps
from reldl.nn.batch import Batch
from reldl.nn.network import Learner, Network
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, NEVER, NOW

_MOST_STORED = 8192
_AT_ONCE = 512
_TIMELESS = NEVER, NOW
"""The cutoffs of a database without time, and of a lone table that has been given edges."""


@dataclass(frozen=True)
class AttachStamps:
    """A loader's hook, which gives each batch its `Stamps`."""

    contents: Array
    """Hashes of the inputs of the entity's nodes, and then of its blank row."""

    def __call__(self, batch: Batch, seeds: Array) -> Batch:
        cutoffs = seeds[:, CUTOFF].copy()
        contents = self.contents[seeds[:, NODE]].view(np.int64)
        return batch.with_extra(Stamps(on_device(cutoffs, batch.device), on_device(contents, batch.device)))


@dataclass(frozen=True)
class AttendToExamples(TrainingHook):
    """Gives each training batch its own `Answers`, and fills the network's bank before it scores."""

    objective: Objective
    examples: Examples
    hidden_until: Array
    """For each example, the last cutoff that may not see its label."""
    seed: int

    def batch(self, batch: Batch, indices: Array) -> Batch:
        return batch.with_extra(self._answers(indices, batch.device))

    @property
    def examples_before_scoring(self) -> int:
        return min(int(np.count_nonzero(self.examples.weights)), _MOST_STORED)

    @torch.no_grad()
    def before_scoring(self, network: Learner, loader: Loader) -> None:
        """Store examples in the network, as its present weights represent them."""
        assert isinstance(network, Network)
        indices = self._stored_indices()
        batch_indices = np.array_split(indices, math.ceil(len(indices) / _AT_ONCE))
        states = []
        contents = []
        for _, batch in loader.batches(self.examples.seeds, self.examples.features, batch_indices):
            stamps = batch.extra(Stamps)
            assert stamps
            states.append(network.eval().represent(batch))
            contents.append(stamps.contents)
        (attention,) = (hook for hook in network.head_hooks if isinstance(hook, AcrossRows))
        answers = self._answers(indices, loader.device)
        attention.bank = RetrievalBank(torch.cat(states), torch.cat(contents), answers)

    def _stored_indices(self) -> Array:
        """A draw without replacement, in proportion to the weights as the batches are."""
        weights = self.examples.weights
        random_keys = weights / np.random.default_rng(self.seed).exponential(size=len(weights))
        return np.sort(np.argsort(-random_keys)[: self.examples_before_scoring])

    def _answers(self, indices: Array, device: torch.device) -> Answers:
        labels = _coded(self.objective, self.examples.labels[indices])
        return Answers(on_device(labels, device), on_device(self.hidden_until[indices], device))


def window_ends(seeds: Array, entity_times: Array, horizon: int, lag: int) -> Array:
    """The last instant of each seed's label window, or `ALWAYS` in a database without time.

    `lag` is the longest that it takes beyond the horizon, from where a seed's inputs stop until its label is known.
    """
    cutoffs = seeds[:, CUTOFF]
    if np.isin(cutoffs, _TIMELESS).all():
        return np.full(len(seeds), ALWAYS)
    nodes = seeds[:, NODE]
    # A row that is labelled as of its own time may become visible later: a date does at the end of its day.
    visible_from = np.where(nodes < len(entity_times), entity_times.take(nodes, mode="clip"), ALWAYS)
    ends = np.maximum(cutoffs + lag - 1, visible_from) + horizon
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

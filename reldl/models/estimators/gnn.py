"""A graph neural network, as a member of a model."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.graph import Graph
from reldl.features.graph.sampler import Sample
from reldl.features.graph.walk import NODE
from reldl.features.pipeline import ModelInputs
from reldl.models.estimators.base import (
    Attributions,
    Estimator,
    Estimators,
    FittedEstimator,
    Suggester,
    VisitAttributions,
)
from reldl.models.estimators.context import FitContext, LoadContext
from reldl.models.estimators.gnn_attribution import COARSE, FINE, network_effects
from reldl.models.estimators.registry import register_estimator
from reldl.models.ranking.towers import RankingContext, Retriever, Towers
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.budget import Curve
from reldl.models.training.devices import repeatable
from reldl.models.training.drawing import batch_size
from reldl.models.training.examples import Examples
from reldl.models.training.loop import outputs_for
from reldl.models.training.tensor_files import Stored
from reldl.nn.config import GNN
from reldl.nn.layers import CONVS
from reldl.nn.network import Headless
from reldl.nn.own import Own, name_of
from reldl.utils.errors import Error
from reldl.utils.jit import Array

_FOR_RANKING = GNN(neighbors=(8, 4), batch_size=64, learning_rate=0.005, max_steps=800)
"""An example is some 200 pairs, so fewer and smaller steps will do."""
_SCALING_SAMPLE = 8192


@register_estimator
@dataclass(frozen=True)
class GNNEstimator(Estimator):
    """What `fit` makes of a layer's name or a `GNN`."""

    name = "network"
    time_share = 0.65
    time_reserve = 0.0
    scores_candidates = True

    config: GNN

    @classmethod
    def presets(cls, ranking: bool) -> dict[str, Self]:
        usual = _FOR_RANKING if ranking else GNN()
        return {conv: cls(replace(usual, conv=conv)) for conv in CONVS}

    @classmethod
    def from_argument(cls, given: object) -> Self | None:
        return cls(given) if isinstance(given, GNN) else super().from_argument(given)

    @property
    def fingerprint(self) -> str:
        return repr(self.config)

    @property
    def reads_features(self) -> bool:
        return self.config.aggregates > 0

    @property
    def own(self) -> Own:
        return self.config.own

    def check(self, ranking: bool) -> None:
        if ranking and self.config.across:
            raise Error("A ranking task cannot attend to other examples. Leave `across` out.")

    def fit(self, train: Examples, validation: Examples | None, context: FitContext) -> "GNNMember":
        budget = context.budget
        hooks = context.hooks
        interruptions_before = budget.interruptions
        with repeatable(budget.seed, context.network_context.device):
            sample = train.at_most(_SCALING_SAMPLE, budget.seed).features
            untrained = _gnn_type(context.network_context).untrained(
                context.network_context, self.config, context.point_in_time, context.seen_until, sample
            )
            gnn = hooks.network(untrained)

            # The statistics tell apart text embedders whose code is the same.
            statistics = gnn.to_dict() if context.checkpoint.folder else None
            work = [self.fingerprint, len(train), statistics]
            finished = context.checkpoint.file_for("network", work)
            running = context.checkpoint.file_for("running", work)
            if stored := finished.read():
                stored_curve, weights = stored
                gnn.network.load_state_dict(weights)
                return GNNMember(gnn, Curve.from_dict(stored_curve))

            data = hooks.training_data(gnn, train, validation)
            learner = hooks.learner(gnn)
        curve = hooks.train(gnn, learner, data, budget, running)
        if budget.interruptions == interruptions_before:
            finished.write(curve.to_dict(), gnn.network.state_dict())
            running.clear()
        return GNNMember(gnn, curve)

    @classmethod
    def restore(cls, state: Stored, context: LoadContext) -> "GNNMember":
        document, weights = state
        network_context = context.network_context
        gnn = _gnn_type(network_context).from_dict(document, weights, network_context, context.own)
        return GNNMember(gnn)

    def varied(self, suggest: Suggester) -> Self:
        widen = suggest.choice("neighbors", [0.5, 1.0, 2.0])
        config = replace(
            self.config,
            channels=self.config.heads * int(suggest.choice("channels", [8, 16, 32])),
            neighbors=[max(int(count * widen), 1) for count in self.config.neighbors],
            dropout=suggest.number("dropout", 0.0, 0.5),
            learning_rate=suggest.number("network learning rate", 5e-4, 1e-2, log=True),
        )
        return replace(self, config=config)

    def for_refit(self, curve: Curve, examples: int, growth: float) -> Self:
        """As many passes over the labels as did best, in batches of the same size."""
        steps = math.ceil(curve.best_step * growth)
        config = replace(self.config, batch_size=batch_size(self.config, examples), max_steps=steps)
        return replace(self, config=config)


class GNNMember(FittedEstimator):
    """A trained network. It explains by integrated gradients, and embeds by what its head reads."""

    def __init__(self, gnn: FittedGNN, curve: Curve | None = None) -> None:
        self.estimator = GNNEstimator(gnn.config)
        self.gnn = gnn
        self.curve = curve

    def decision_function(self, inputs: ModelInputs) -> Tensor:
        return self.gnn.outputs(inputs.point_in_time, inputs.seeds, inputs.features)

    def state(self) -> Stored:
        return self.gnn.to_dict(), dict(self.gnn.network.state_dict())

    @property
    def label(self) -> str:
        return name_of(self.gnn.config.conv)

    @property
    def tables(self) -> set[str]:
        return set(self.gnn.encodings)

    @property
    def device(self) -> torch.device:
        return self.gnn.context.device

    def attributions(
        self, inputs: ModelInputs, directions: Array, peers: Callable[[], Array] | None = None
    ) -> Attributions:
        gnn = self.gnn
        with nullcontext() if peers else repeatable(0, self.device):
            loader = gnn.loader(inputs.point_in_time)
            batch = loader.batch(inputs.seeds, gnn.scaled(inputs.features))
            background = loader.batch(peers(), inputs.features[:0]) if peers else batch
            quadrature = FINE if peers else COARSE
            effects = network_effects(gnn, inputs.point_in_time, batch, background, directions, quadrature)

        # The network reads only the first features.
        features = np.zeros(inputs.features.shape)
        features[:, : effects.features.shape[1]] = effects.features
        sample = loader.sampler.sample(inputs.seeds)
        owners = _owners(sample)
        visits = [
            VisitAttributions(
                table, sample.visits[table][:, NODE], owners[table], cells, effects.contexts[table]
            )
            for table, cells in effects.cells.items()
        ]
        return Attributions(features, visits)

    def counterfactuals(self, inputs: ModelInputs, graph_for: Callable[[int], Graph]) -> Tensor:
        """One at a time, on the whole graph, since the network also counts the children of each neighbour."""
        scaled = self.gnn.scaled(inputs.features)
        outputs = []
        for index in range(len(inputs.seeds)):
            loader = self.gnn.loader(inputs.point_in_time, graph_for(index))
            outputs.append(outputs_for(self.gnn.network, loader, inputs.seeds[[index]], scaled[[index]]))
        return torch.cat(outputs)

    def embed(self, inputs: ModelInputs) -> Array:
        gnn = self.gnn
        if not len(inputs.seeds):
            return np.zeros((0, gnn.network.width), np.float32)
        headless = Headless(gnn.network)
        loader = gnn.loader(inputs.point_in_time)
        return outputs_for(headless, loader, inputs.seeds, gnn.scaled(inputs.features)).numpy()

    def retriever(self, snapshot: Snapshot) -> Retriever | None:
        return Retriever(self.gnn, snapshot) if isinstance(self.gnn, Towers) else None


def networks_among(estimators: Estimators) -> list[GNN]:
    """The settings of the members that are networks, which is all that most plans act on."""
    return [estimator.config for estimator in estimators.values() if isinstance(estimator, GNNEstimator)]


def _gnn_type(context: NetworkContext) -> type[FittedGNN]:
    return Towers if isinstance(context, RankingContext) else FittedGNN


def _owners(sample: Sample) -> dict[str, Array]:
    """`[visits, seeds]` for each table. Seeds that reach the same visit share its effect evenly."""
    count = len(sample.seeds)
    reached = {table: np.zeros((len(visits), count), np.float32) for table, visits in sample.visits.items()}
    entity_table = next(iter(reached))
    reached[entity_table][sample.seeds, np.arange(count)] = 1
    for block in sample.blocks:
        before = {table: reached[table][:targets].copy() for table, targets in block.targets.items()}
        for relation, (offsets, indices) in block.edges.items():
            shape = len(offsets) - 1, len(reached[relation.source])
            edges = csr_array((np.ones(len(indices), np.float32), indices, offsets), shape)
            reached[relation.source] += edges.T @ before[relation.target]
    return {table: paths / paths.sum(1, keepdims=True).clip(1) for table, paths in reached.items()}

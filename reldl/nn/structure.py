"""Learning which of the sampled edges to keep, for `GNN(structure="learned")`."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.batch import States
from reldl.nn.layers.layer import WeightedBlock, edge_targets
from reldl.nn.part import BlockHook, Settings
from reldl.nn.penalties import add_to_loss
from reldl.nn.stored_names import same_names

_HIDDEN = 16
_OPEN = 2.0
"""Every edge starts nearly whole."""
# These two are of the hard concrete distribution (Louizos et al., 2018).
_TEMPERATURE = 2 / 3
_OVERHANG = 0.1


class LearnedStructure(BlockHook):
    """Gives each layer's edges weights from 0 to 1."""

    options = ("sparsity", "smoothness")
    stored_names = same_names("gates")

    def __init__(self, hops: list[Hop], config: Settings) -> None:
        super().__init__(hops, config)
        self.gates = nn.ModuleList(Gates(hop, config) for hop in reversed(hops))

    def forward(self, depth: int, states: States, block: Block[Tensor]) -> Block[Tensor]:
        weighted: WeightedBlock = self.gates[depth](states, block)
        return weighted


class Gates(nn.Module):
    """Weighs a block's edges as PTDNet does (Luo et al., 2021): `g_ij = clamp(1.2 sigmoid(s_ij) - 0.1, 0, 1)`.

    `s_ij` is an MLP of the states of both ends, one for each relation. In training it gets logistic noise, and
    the loss gets the expected share of edges kept (sparsity) and the mean of `g_ij (1 - cos(x_i, x_j))`, which
    is the Dirichlet energy of the states at unit length (smoothness).
    """

    stored_names = same_names("scores")

    def __init__(self, hop: Hop, config: Settings) -> None:
        super().__init__()
        self.sparsity = config.sparsity
        self.smoothness = config.smoothness
        self.relations = [relation for incoming in hop.values() for relation in incoming]
        self.scores = nn.ModuleList(_EdgeScore(config.channels) for _ in self.relations)

    def forward(self, states: States, block: Block[Tensor]) -> WeightedBlock:
        weights = {}
        penalties = []
        directions = {}
        if self.training:
            directions = {table: normalize(rows.float(), eps=1e-3) for table, rows in states.items()}
        for relation, score in zip(self.relations, self.scores, strict=True):
            offsets, sources = block.edges[relation]
            if not len(sources):
                continue
            targets = edge_targets(offsets, sources)
            target_states = states[relation.target][: len(offsets) - 1]
            scores = score(target_states, targets, states[relation.source], sources).float()
            if not self.training:
                weights[relation] = _gate(scores)
                continue
            noise = torch.rand_like(scores).logit(1e-6)
            weights[relation] = _gate((scores + noise) / _TEMPERATURE)
            probability_kept = (scores + _TEMPERATURE * math.log(1 + 1 / _OVERHANG)).sigmoid()
            cosines = torch.linalg.vecdot(
                directions[relation.target].index_select(0, targets),
                directions[relation.source].index_select(0, sources),
            )
            roughness = weights[relation] * (1 - cosines)
            penalties.append(self.sparsity * probability_kept.mean() + self.smoothness * roughness.mean())
        if penalties:
            add_to_loss(torch.stack(penalties).mean())
        return WeightedBlock(block.targets, block.edges, weights)


class _EdgeScore(nn.Module):
    """An MLP of both ends, whose first layer runs on the rows and not on the edges."""

    stored_names = same_names("target", "source", "out")

    def __init__(self, width: int) -> None:
        super().__init__()
        self.target = nn.Linear(width, _HIDDEN)
        self.source = nn.Linear(width, _HIDDEN, bias=False)
        self.out = nn.Linear(_HIDDEN, 1)

    def forward(
        self, target_states: Tensor, targets: Tensor, source_states: Tensor, sources: Tensor
    ) -> Tensor:
        of_targets = self.target(target_states).index_select(0, targets)
        of_sources = self.source(source_states).index_select(0, sources)
        scores: Tensor = self.out((of_targets + of_sources).relu_())[:, 0] + _OPEN
        return scores


def _gate(scores: Tensor) -> Tensor:
    return (scores.sigmoid() * (1 + 2 * _OVERHANG) - _OVERHANG).clamp(0, 1)


STRUCTURES: dict[str, type[BlockHook] | None] = {"fixed": None, "learned": LearnedStructure}
"""The choices for `structure`."""

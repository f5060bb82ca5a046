"""Learning which of the sampled edges to keep."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from reldl.features.graph.sampler import Block, Hop
from reldl.nn.config import GNN
from reldl.nn.layers.layer import States, WeightedBlock
from reldl.nn.penalties import add_to_loss

_HIDDEN = 16
_OPEN = 2.0
"""Every edge starts nearly whole."""
_TEMPERATURE, _OVERHANG = 2 / 3, 0.1
"""Of the hard concrete distribution (Louizos et al., 2018)."""


class Gates(nn.Module):
    """Weighs a block's edges as PTDNet does (Luo et al., 2021): `g_ij = clamp(1.2 sigmoid(s_ij) - 0.1, 0, 1)`.

    `s_ij` is an MLP of the states of both ends, one for each relation. In training it gets logistic noise, and
    the loss gets the expected share of edges kept (sparsity) and the mean of `g_ij (1 - cos(x_i, x_j))`, which
    is the Dirichlet energy of the states at unit length (smoothness).
    """

    def __init__(self, hop: Hop, config: GNN) -> None:
        super().__init__()
        self.config, self.relations = config, [relation for into in hop.values() for relation in into]
        self.scores = nn.ModuleList(_Score(config.channels) for _ in self.relations)

    def forward(self, states: States, block: Block[Tensor]) -> WeightedBlock:
        weights, penalties = {}, []
        units = {table: normalize(x.float(), eps=1e-3) for table, x in states.items() if self.training}
        for relation, score in zip(self.relations, self.scores, strict=True):
            offsets, sources = block.edges[relation]
            if not len(sources):
                continue
            targets = torch.repeat_interleave(offsets.diff(), output_size=len(sources))
            own = states[relation.target][: len(offsets) - 1]
            scores = score(own, targets, states[relation.source], sources).float()
            if not self.training:
                weights[relation] = _gate(scores)
                continue
            weights[relation] = _gate((scores + torch.rand_like(scores).logit(1e-6)) / _TEMPERATURE)
            kept = (scores + _TEMPERATURE * math.log(1 + 1 / _OVERHANG)).sigmoid()
            ends = (
                units[relation.target].index_select(0, targets),
                units[relation.source].index_select(0, sources),
            )
            rough = weights[relation] * (1 - torch.linalg.vecdot(*ends))
            penalties.append(self.config.sparsity * kept.mean() + self.config.smoothness * rough.mean())
        if penalties:
            add_to_loss(torch.stack(penalties).mean())
        return WeightedBlock(block.targets, block.edges, weights)


class _Score(nn.Module):
    """An MLP of both ends, whose first layer runs on the rows and not on the edges."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.target, self.source = nn.Linear(width, _HIDDEN), nn.Linear(width, _HIDDEN, bias=False)
        self.out = nn.Linear(_HIDDEN, 1)

    def forward(self, own: Tensor, targets: Tensor, x: Tensor, sources: Tensor) -> Tensor:
        hidden = self.target(own).index_select(0, targets) + self.source(x).index_select(0, sources)
        scores: Tensor = self.out(hidden.relu_())[:, 0] + _OPEN
        return scores


def _gate(scores: Tensor) -> Tensor:
    return (scores.sigmoid() * (1 + 2 * _OVERHANG) - _OVERHANG).clamp(0, 1)

"""T2G-Former (Yan et al.): attention along a learnt, sparse graph of a row's columns."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch_frame import TensorFrame

from reldl.nn.encoders.base import WIDE, ChunkedEncoder, Tokens, count_columns
from reldl.nn.part import Settings
from reldl.nn.rows import TableStats
from reldl.nn.stored_names import same_names

_LAYERS = 2


class GraphBlock(nn.Module):
    """The edges are the same for all rows, and their weights are each row's own. Node 0 is the readout."""

    stored_names = same_names("ends", "bias", "relation", "keys", "values", "norms", "gated", "out")

    def __init__(self, nodes: int) -> None:
        super().__init__()
        heads, tails = torch.randn(2, nodes, 2 * math.ceil(math.log2(nodes)))
        # Most edges are there at first, and all of the readout's: without any it could not start to learn.
        heads[0] = 0
        heads[0, 0] = 1
        tails[:, 0] = tails[:, 0].abs()
        self.ends = nn.Parameter(0.1 * torch.stack([heads, tails]))
        self.bias = nn.Parameter(torch.tensor(0.2))
        self.relation = nn.Parameter(torch.ones(WIDE))
        self.keys = nn.Linear(WIDE, WIDE)
        self.values = nn.Linear(WIDE, WIDE)
        self.norms = nn.ModuleList(nn.LayerNorm(WIDE) for _ in range(2))
        self.gated = nn.Linear(WIDE, 2 * WIDE)
        self.out = nn.Linear(WIDE, WIDE)

    def edges(self) -> Tensor:
        """1 for an edge and else 0, with the gradient of a probability. None is a loop or leaves the readout."""
        heads, tails = normalize(self.ends, dim=2)
        probabilities = (heads @ tails.T + self.bias).sigmoid()
        allowed = 1 - torch.eye(len(probabilities), device=probabilities.device)
        allowed[:, 0] = 0
        edges: Tensor = ((probabilities > 0.5) + (probabilities - probabilities.detach())) * allowed
        return edges

    def forward(self, nodes: Tensor) -> Tensor:
        normed = self.norms[0](nodes)
        edges = self.edges()
        keys = self.keys(normed)
        scores = (keys * (self.relation / WIDE**0.5)) @ keys.mT
        # A softmax over the edges, in which an absent edge still has a gradient. A node without any gets nothing.
        top = scores.detach().masked_fill(edges == 0, -torch.inf).amax(2, keepdim=True)
        weights = (scores - top).clamp(max=0).exp() * edges
        nodes = nodes + (weights / weights.sum(2, keepdim=True).clamp(min=1)) @ self.values(normed)
        values, gates = self.gated(self.norms[1](nodes)).chunk(2, 2)
        out: Tensor = nodes + self.out(values * gates.relu())
        return out


class T2gEncoder(ChunkedEncoder):
    """Graph blocks over the columns and one more node, which is read out."""

    stored_names = same_names("tokens", "readout", "blocks", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        nodes = count_columns(stats) + 1
        super().__init__(config.channels, nodes * max(2 * WIDE, nodes))
        self.tokens = Tokens(stats, WIDE, config.numbers)
        self.readout = nn.Parameter(0.1 * torch.randn(1, WIDE))
        self.blocks = nn.Sequential(*(GraphBlock(nodes) for _ in range(_LAYERS)))
        self.decoder = nn.Sequential(nn.LayerNorm(WIDE), nn.ReLU(), nn.Linear(WIDE, config.channels))

    def encode(self, frame: TensorFrame) -> Tensor:
        nodes = torch.cat([self.readout.expand(len(frame), -1, -1), self.tokens(frame)], 1)
        out: Tensor = self.decoder(self.blocks(nodes)[:, 0])
        return out

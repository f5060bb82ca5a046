"""Attention across rows: from each seed to examples that it may see."""

import torch
from torch import Tensor, nn

from reldl.nn.config import GNN
from reldl.nn.dropout import Dropout
from reldl.nn.memory import RetrievalBank

_NEAREST = 32
_DOUBT = 0.1
"""The weight of retrieving nothing, beside about 1 for the nearest example."""


class Retrieval(nn.Module):
    """TabR (Gorishniy et al., 2024): `x' = x + sum_j a_j (W y_j + T(k - k_j))` over the nearest keys.

    `a_j` goes with `exp(-|k - k_j|^2)`, less that of the first example left out. So an example has no weight
    at the moment that it drops out, and the rounding of one batch or another cannot make a score jump.
    """

    def __init__(self, width: int, outputs: int, config: GNN) -> None:
        super().__init__()
        narrow = config.channels
        self.key = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, narrow))
        self.label = nn.Linear(outputs, width)
        self.difference = nn.Sequential(nn.Linear(narrow, narrow), nn.ReLU())
        self.correction = nn.Linear(narrow, width, bias=False)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, memory: RetrievalBank, visible: Tensor) -> Tensor:
        if not len(memory.states):
            return x
        keys, theirs = self.key(x), self.key(memory.states)
        with torch.no_grad():
            nearness = torch.addmm(-theirs.square().sum(1), keys, theirs.T, alpha=2)
            nearest = nearness.masked_fill_(~visible, -torch.inf).topk(min(_NEAREST + 1, len(theirs))).indices
        differences = keys[:, None] - theirs.index_select(0, nearest.flatten()).unflatten(0, nearest.shape)
        shares = self.dropout(_shares(differences.square().sum(2), visible.gather(1, nearest)))[:, None]
        # The maps that are linear come after the sum.
        labels, corrections = (
            (shares @ y)[:, 0] for y in (memory.labels[nearest], self.difference(differences))
        )
        out: Tensor = x + self.label(labels) + self.correction(corrections)
        return out


def _shares(distances: Tensor, visible: Tensor) -> Tensor:
    distances = distances.masked_fill(~visible, torch.finfo(distances.dtype).max)
    raised = (distances.amin(1, keepdim=True) - distances).exp() * visible
    if raised.shape[1] > _NEAREST:
        raised = raised - raised.amin(1, keepdim=True)
    return raised / (raised.sum(1, keepdim=True) + _DOUBT)


class Intersample(nn.Module):
    """SAINT's intersample attention (Somepalli et al., 2021): a transformer layer whose tokens are whole rows.

    A seed attends to itself and to the examples, and reads no labels.
    """

    def __init__(self, width: int, outputs: int, config: GNN) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), nn.MultiheadAttention(width, config.heads)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, memory: RetrievalBank, visible: Tensor) -> Tensor:
        rows = self.norm(torch.cat([x, memory.states]))
        seen = torch.cat([torch.eye(len(x), dtype=torch.bool, device=x.device), visible], 1)
        x = x + self.dropout(
            self.attention(rows[: len(x)], rows, rows, need_weights=False, attn_mask=~seen)[0]
        )
        out: Tensor = x + self.dropout(self.feed(x))
        return out


ACROSS = {"retrieval": Retrieval, "saint": Intersample}

"""Fi-GNN (Li et al.): a gated graph network on the complete graph of a row's columns."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu
from torch_frame import TensorFrame

from reldl.nn.encoders.base import WIDE, ChunkedEncoder, Tokens, count_columns
from reldl.nn.part import Settings
from reldl.nn.rows import TableStats
from reldl.nn.stored_names import same_names

_STEPS, _HEADS = 2, 2


class ColumnGraph(nn.Module):
    """Column i hears `W_in[i] sum_j a[i, j] W_out[j] h[j] + b` from all others, so each pair has its own map."""

    stored_names = same_names("attention", "outgoing", "incoming", "bias")

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.attention = nn.Linear(WIDE, 2, bias=False)
        self.outgoing = nn.Parameter(torch.randn(columns, WIDE, WIDE) / WIDE**0.5)
        self.incoming = nn.Parameter(torch.randn(columns, WIDE, WIDE) / WIDE**0.5)
        self.bias = nn.Parameter(torch.zeros(WIDE))

    def edges(self, x: Tensor) -> Tensor:
        """`a` for each row."""
        target, source = self.attention(x).unbind(2)
        loops = torch.eye(x.size(1), device=x.device)
        return (leaky_relu(target[:, :, None] + source[:, None]) - 1e4 * loops).softmax(2) * (1 - loops)

    def forward(self, states: Tensor, edges: Tensor) -> Tensor:
        heard = edges @ torch.einsum("rci,cio->rco", states, self.outgoing).contiguous()
        return torch.einsum("rci,cio->rco", heard, self.incoming) + self.bias


class FiGnnEncoder(ChunkedEncoder):
    stored_names = same_names("tokens", "context", "graph", "update", "weights", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        count = count_columns(stats)
        super().__init__(config.channels, count * max(3 * WIDE, _HEADS * count))
        self.tokens = Tokens(stats, WIDE, config.numbers)
        self.context = nn.MultiheadAttention(WIDE, _HEADS, batch_first=True)
        self.graph, self.update = ColumnGraph(count), nn.GRUCell(WIDE, WIDE)
        self.weights = nn.Linear(WIDE, 1)
        self.decoder = nn.Linear(WIDE, config.channels)

    def encode(self, frame: TensorFrame) -> Tensor:
        x = self.tokens(frame)
        states = first = (x + self.context(x, x, x, need_weights=False)[0]).relu()
        edges = self.graph.edges(first)
        for _ in range(_STEPS):
            heard = self.graph(states, edges)
            states = self.update(heard.flatten(0, 1), states.flatten(0, 1)).view_as(first) + first
        weights = self.weights(states).sigmoid() / x.size(1) ** 0.5
        out: Tensor = self.decoder((weights * states).sum(1))
        return out

"""Fi-GNN (Li et al.): a gated graph network on the complete graph of a row's columns."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu
from torch_frame import TensorFrame

from reldl.nn.encoders.base import WIDE, ChunkedEncoder, Tokens, count_columns
from reldl.nn.part import Settings
from reldl.nn.rows import TableStats
from reldl.nn.stored_names import same_names

_STEPS = 2
_HEADS = 2


class ColumnGraph(nn.Module):
    """Column i gets `W_in[i] sum_j a[i, j] W_out[j] h[j] + b` from all others, so each pair has its own map."""

    stored_names = same_names("attention", "outgoing", "incoming", "bias")

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.attention = nn.Linear(WIDE, 2, bias=False)
        self.outgoing = nn.Parameter(torch.randn(columns, WIDE, WIDE) / WIDE**0.5)
        self.incoming = nn.Parameter(torch.randn(columns, WIDE, WIDE) / WIDE**0.5)
        self.bias = nn.Parameter(torch.zeros(WIDE))

    def edges(self, tokens: Tensor) -> Tensor:
        """`a` for each row."""
        target, source = self.attention(tokens).unbind(2)
        loops = torch.eye(tokens.size(1), device=tokens.device)
        return (leaky_relu(target[:, :, None] + source[:, None]) - 1e4 * loops).softmax(2) * (1 - loops)

    def forward(self, states: Tensor, edges: Tensor) -> Tensor:
        messages = edges @ torch.einsum("rci,cio->rco", states, self.outgoing).contiguous()
        return torch.einsum("rci,cio->rco", messages, self.incoming) + self.bias


class FiGnnEncoder(ChunkedEncoder):
    """Self-attention gives the columns their first states, and a GRU updates those from their messages."""

    stored_names = same_names("tokens", "context", "graph", "update", "weights", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        count = count_columns(stats)
        super().__init__(config.channels, count * max(3 * WIDE, _HEADS * count))
        self.tokens = Tokens(stats, WIDE, config.numbers)
        self.context = nn.MultiheadAttention(WIDE, _HEADS, batch_first=True)
        self.graph = ColumnGraph(count)
        self.update = nn.GRUCell(WIDE, WIDE)
        self.weights = nn.Linear(WIDE, 1)
        self.decoder = nn.Linear(WIDE, config.channels)

    def encode(self, frame: TensorFrame) -> Tensor:
        tokens = self.tokens(frame)
        attended, _ = self.context(tokens, tokens, tokens, need_weights=False)
        first = (tokens + attended).relu()
        states = first
        edges = self.graph.edges(first)
        for _ in range(_STEPS):
            messages = self.graph(states, edges)
            states = self.update(messages.flatten(0, 1), states.flatten(0, 1)).view_as(first) + first
        weights = self.weights(states).sigmoid() / tokens.size(1) ** 0.5
        out: Tensor = self.decoder((weights * states).sum(1))
        return out

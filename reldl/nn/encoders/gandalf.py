"""GANDALF's gated feature learning units (Joseph and Raj)."""

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame

from reldl.nn.encoders.base import NARROW, ChunkedEncoder, Tokens, count_columns, hidden_layer
from reldl.nn.encoders.sparse import t_softmax
from reldl.nn.part import Settings
from reldl.nn.rows import TableStats
from reldl.nn.stored_names import same_names

_STAGES = 3
_STATE = 32
_SPARSITY = 0.3


class GatedUnit(nn.Module):
    """Updates a state as a GRU does, but its gates see only the columns that its own mask has learnt to keep."""

    stored_names = same_names("scores", "log_reach", "gates", "candidate")

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.rand(columns))
        self.log_reach = nn.Parameter(torch.tensor(1 - _SPARSITY).log())
        self.gates = nn.Linear(columns * NARROW + _STATE, 2 * _STATE)
        self.candidate = nn.Linear(columns * NARROW + _STATE, _STATE)

    def forward(self, tokens: Tensor, state: Tensor) -> Tensor:
        # Scaled to a mean of one, or a wide table's gates would get no signal.
        mask = t_softmax(self.scores, self.log_reach.exp()) * len(self.scores)
        kept = (tokens * mask[:, None]).flatten(1)
        update, reset = self.gates(torch.cat([kept, state], 1)).sigmoid().chunk(2, 1)
        candidate = self.candidate(torch.cat([tokens.flatten(1), reset * state], 1)).tanh()
        updated: Tensor = state + update * (candidate - state)
        return updated


class GandalfEncoder(ChunkedEncoder):
    """A few gated units update one state in turn, and a perceptron decodes it."""

    stored_names = same_names("tokens", "start", "stages", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        count = count_columns(stats)
        super().__init__(config.channels, count * NARROW + _STATE)
        self.tokens = Tokens(stats, NARROW, config.numbers)
        self.start = nn.Linear(count * NARROW, _STATE)
        self.stages = nn.ModuleList(GatedUnit(count) for _ in range(_STAGES))
        self.decoder = nn.Sequential(nn.Linear(_STATE, config.channels), *hidden_layer(config))

    def encode(self, frame: TensorFrame) -> Tensor:
        tokens = self.tokens(frame)
        state = self.start(tokens.flatten(1))
        for stage in self.stages:
            state = stage(tokens, state)
        out: Tensor = self.decoder(state)
        return out

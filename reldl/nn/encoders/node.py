"""Neural oblivious decision ensembles (Popov et al.)."""

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame

from reldl.nn.encoders.base import NARROW, ChunkedEncoder, Tokens, count_columns
from reldl.nn.encoders.sparse import entmax, entmoid
from reldl.nn.part import Settings
from reldl.nn.rows import TableStats
from reldl.nn.stored_names import same_names

_LAYERS = 2
_TREES = 12
_DEPTH = 3
_RESPONSES = 2


class ObliviousTrees(nn.Module):
    """From `[features, rows]` to `[trees * responses, rows]`. All of a tree's splits at one depth are the same."""

    stored_names = same_names("choices", "thresholds", "log_sharpness", "responses")

    def __init__(self, features: int) -> None:
        super().__init__()
        self.choices = nn.Parameter(torch.randn(_DEPTH, _TREES, features))
        self.thresholds = nn.Parameter(0.3 * torch.randn(_DEPTH, _TREES, 1))
        self.log_sharpness = nn.Parameter(torch.ones(_DEPTH, _TREES, 1))
        self.responses = nn.Parameter(torch.randn(_TREES, _RESPONSES, 2**_DEPTH))

    def forward(self, inputs: Tensor) -> Tensor:
        chosen = (entmax(self.choices).flatten(0, 1) @ inputs).unflatten(0, (_DEPTH, _TREES))
        leaves = inputs.new_ones(_TREES, 1, inputs.size(1))
        for above in entmoid((chosen - self.thresholds) * self.log_sharpness.exp()):
            right = leaves * above[:, None]
            leaves = torch.cat([leaves - right, right], 1)
        return (self.responses @ leaves).flatten(0, 1)


class NodeEncoder(ChunkedEncoder):
    """Layers of trees, each of which splits on the columns and on all earlier trees' responses."""

    stored_names = same_names("tokens", "layers", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        features = NARROW * count_columns(stats)
        added = _TREES * _RESPONSES
        super().__init__(config.channels, max(features, _TREES * 2**_DEPTH))
        self.tokens = Tokens(stats, NARROW, config.numbers)
        self.layers = nn.ModuleList(ObliviousTrees(features + i * added) for i in range(_LAYERS))
        self.decoder = nn.Linear(_LAYERS * added, config.channels)

    def encode(self, frame: TensorFrame) -> Tensor:
        layer_outputs = [self.tokens(frame).flatten(1).T]
        for layer in self.layers:
            layer_outputs.append(layer(torch.cat(layer_outputs)))
        out: Tensor = self.decoder(torch.cat(layer_outputs[1:]).T)
        return out

"""TabNet (Arik and Pfister), on pytorch-frame's feature transformers."""

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame
from torch_frame.nn.models.tabnet import FeatureTransformer, GLUBlock

from reldl.nn.encoders.base import NARROW, ChunkedEncoder, Tokens, count_columns
from reldl.nn.encoders.sparse import sparsemax
from reldl.nn.part import Settings
from reldl.nn.rows import TableStats
from reldl.nn.stored_names import same_names

_STEPS = 3
_DECISION = 16
_ATTENTION = 8
_RELAXATION = 1.5


class TabNetEncoder(ChunkedEncoder):
    """Each step picks a few of a row's columns by sparsemax, shunning those that earlier steps used."""

    stored_names = same_names("tokens", "transformers", "attentions", "decoder")

    def __init__(self, stats: TableStats, config: Settings) -> None:
        count = count_columns(stats)
        width = _DECISION + _ATTENTION
        super().__init__(config.channels, max(count * NARROW, 2 * width))
        self.tokens = Tokens(stats, NARROW, config.numbers)
        shared = GLUBlock(count * NARROW, width, num_glu_layers=1, no_first_residual=True)
        self.transformers = nn.ModuleList(
            nn.Sequential(FeatureTransformer(count * NARROW, width, 1, shared), nn.LayerNorm(width))
            for _ in range(_STEPS + 1)
        )
        self.attentions = nn.ModuleList(nn.Linear(_ATTENTION, count) for _ in range(_STEPS))
        self.decoder = nn.Linear(_DECISION, config.channels)

    def encode(self, frame: TensorFrame) -> Tensor:
        tokens = self.tokens(frame)
        state = self.transformers[0](tokens.flatten(1))
        prior = tokens.new_ones(())
        decisions = []
        for attention, transformer in zip(self.attentions, self.transformers[1:], strict=True):
            mask = sparsemax(prior * attention(state[:, _DECISION:]))
            prior = prior * (_RELAXATION - mask)
            state = transformer((mask[:, :, None] * tokens).flatten(1))
            decisions.append(state[:, :_DECISION].relu())
        out: Tensor = self.decoder(torch.stack(decisions).sum(0))
        return out

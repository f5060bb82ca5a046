"""Attention across rows, for `GNN(across=...)`: from each seed to the training examples that it may see."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from reldl.nn.batch import Batch, Extra
from reldl.nn.dropout import Dropout
from reldl.nn.part import HeadHook, Settings
from reldl.nn.stored_names import same_names
from reldl.utils.times import ALWAYS

_NEAREST = 32
_WEIGHT_OF_NOTHING = 0.1
"""The weight of retrieving nothing, beside about 1 for the nearest example."""


@dataclass(frozen=True)
class Stamps(Extra):
    """What decides which examples each seed may see."""

    cutoffs: Tensor
    contents: Tensor
    """A hash of the entity row's inputs."""


@dataclass(frozen=True)
class Answers(Extra):
    """What training knows of each example. The seeds of a batch that holds these attend to each other."""

    labels: Tensor
    """`[examples, outputs]`, on a scale of about 1."""
    hidden_until: Tensor
    """The last cutoff that may not see it; `ALWAYS` in a database without time."""


class RetrievalBank(nn.Module):
    """The examples that seeds may attend to. They are buffers, so that they go wherever the weights go."""

    stored_names = same_names("states", "contents", "labels", "hidden_until")

    def __init__(self, states: Tensor, contents: Tensor, answers: Answers) -> None:
        super().__init__()
        self.states: Tensor
        self.contents: Tensor
        self.labels: Tensor
        self.hidden_until: Tensor
        self.register_buffer("states", states)
        self.register_buffer("contents", contents)
        self.register_buffer("labels", answers.labels)
        self.register_buffer("hidden_until", answers.hidden_until)

    @classmethod
    def empty(cls, width: int, outputs: int) -> Self:
        answers = Answers(torch.zeros(0, outputs), torch.zeros(0, dtype=torch.int64))
        return cls(torch.zeros(0, width), torch.zeros(0, dtype=torch.int64), answers)

    def visible(self, stamps: Stamps) -> Tensor:
        """`[seeds, examples]`. Time keeps a seed from its own label. Where there is none, its content does.

        That hides its duplicates too, which only a key could tell from it.
        """
        is_known = self.hidden_until < stamps.cutoffs[:, None]
        is_own = (self.contents == stamps.contents[:, None]) & (self.hidden_until == ALWAYS)
        return is_known & ~is_own

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Make room first: the number of examples comes with them."""
        for name, buffer in list(self.named_buffers()):
            setattr(self, name, buffer.new_empty(state.get(prefix + name, buffer).shape))
        super()._load_from_state_dict(state, prefix, *rest)


class AcrossRows(HeadHook):
    """Lets each seed attend to examples: those of its batch in training, and those of the bank afterwards."""

    # In training, the batch is all that an example can attend to.
    batch_size = 512
    stored_names: ClassVar = {"bank": "memory"}

    def __init__(self, width: int, outputs: int, config: Settings) -> None:
        super().__init__(width, outputs, config)
        self.bank = RetrievalBank.empty(width, outputs)
        self.dropout = Dropout(config.dropout)

    def forward(self, states: Tensor, batch: Batch) -> Tensor:
        stamps = batch.extra(Stamps)
        answers = batch.extra(Answers)
        assert stamps
        # Half precision would blur which rows are nearest.
        with torch.autocast(states.device.type, enabled=False):
            states = states.float()
            bank = RetrievalBank(states, stamps.contents, answers) if answers else self.bank
            return self.attend(states, bank, bank.visible(stamps))

    def attend(self, states: Tensor, bank: RetrievalBank, visible: Tensor) -> Tensor:
        """The seeds' new states. `visible` is `[seeds, examples]`."""
        raise NotImplementedError


class Retrieval(AcrossRows):
    """TabR (Gorishniy et al., 2024): `x' = x + sum_j a_j (W y_j + T(k - k_j))` over the nearest keys.

    `a_j` goes with `exp(-|k - k_j|^2)`, less that of the first example left out. So an example has no weight
    at the moment that it drops out, and the rounding of one batch or another cannot make a score jump.
    """

    stored_names = AcrossRows.stored_names | {
        "key": "across.key",
        "label": "across.label",
        "difference": "across.difference",
        "correction": "across.correction",
    }

    def __init__(self, width: int, outputs: int, config: Settings) -> None:
        super().__init__(width, outputs, config)
        channels = config.channels
        self.key = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, channels))
        self.label = nn.Linear(outputs, width)
        self.difference = nn.Sequential(nn.Linear(channels, channels), nn.ReLU())
        self.correction = nn.Linear(channels, width, bias=False)

    def attend(self, states: Tensor, bank: RetrievalBank, visible: Tensor) -> Tensor:
        if not len(bank.states):
            return states
        keys = self.key(states)
        bank_keys = self.key(bank.states)
        nearest = _nearest(keys, bank_keys, visible)
        differences = keys[:, None] - bank_keys.index_select(0, nearest.flatten()).unflatten(0, nearest.shape)
        shares = _shares(differences.square().sum(2), visible.gather(1, nearest))
        shares = self.dropout(shares)[:, None]
        # The maps that are linear come after the sum.
        nearest_labels = bank.labels[nearest]
        encoded_differences = self.difference(differences)
        labels = (shares @ nearest_labels)[:, 0]
        corrections = (shares @ encoded_differences)[:, 0]
        updated: Tensor = states + self.label(labels) + self.correction(corrections)
        return updated


@torch.no_grad()
def _nearest(keys: Tensor, bank_keys: Tensor, visible: Tensor) -> Tensor:
    """For each seed, the indices of the nearest examples and of the first one left out."""
    nearness = torch.addmm(-bank_keys.square().sum(1), keys, bank_keys.T, alpha=2)
    nearness.masked_fill_(~visible, -torch.inf)
    return nearness.topk(min(_NEAREST + 1, len(bank_keys))).indices


def _shares(distances: Tensor, visible: Tensor) -> Tensor:
    distances = distances.masked_fill(~visible, torch.finfo(distances.dtype).max)
    weights = (distances.amin(1, keepdim=True) - distances).exp() * visible
    if weights.shape[1] > _NEAREST:
        weights = weights - weights.amin(1, keepdim=True)
    return weights / (weights.sum(1, keepdim=True) + _WEIGHT_OF_NOTHING)


class Intersample(AcrossRows):
    """SAINT's intersample attention (Somepalli et al., 2021): a transformer layer whose tokens are whole rows.

    A seed attends to itself and to the examples, and reads no labels.
    """

    options = ("heads",)
    stored_names = AcrossRows.stored_names | {
        "norm": "across.norm",
        "attention": "across.attention",
        "feed": "across.feed",
    }

    def __init__(self, width: int, outputs: int, config: Settings) -> None:
        super().__init__(width, outputs, config)
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, config.heads)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def attend(self, states: Tensor, bank: RetrievalBank, visible: Tensor) -> Tensor:
        tokens = self.norm(torch.cat([states, bank.states]))
        itself = torch.eye(len(states), dtype=torch.bool, device=states.device)
        hidden = ~torch.cat([itself, visible], 1)
        attended, _ = self.attention(
            tokens[: len(states)], tokens, tokens, need_weights=False, attn_mask=hidden
        )
        states = states + self.dropout(attended)
        updated: Tensor = states + self.dropout(self.feed(states))
        return updated


ACROSS: dict[str, type[HeadHook]] = {"retrieval": Retrieval, "saint": Intersample}
"""The choices for `across`."""

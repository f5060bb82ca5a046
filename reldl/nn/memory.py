"""The examples that a seed may attend to."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from reldl.utils.times import ALWAYS


class Stamps(NamedTuple):
    """What decides which examples each seed may see."""

    cutoffs: Tensor
    contents: Tensor
    """A hash of the entity row's inputs."""


class Answers(NamedTuple):
    """What training knows of each example."""

    labels: Tensor
    """`[examples, outputs]`, on a scale of about 1."""
    hidden_until: Tensor
    """The last cutoff that may not see it; `ALWAYS` in a database without time."""


class RetrievalBank(nn.Module):
    """Examples as buffers, so that they go wherever the weights go."""

    states: Tensor
    labels: Tensor
    hidden_until: Tensor
    contents: Tensor

    def __init__(self, states: Tensor, contents: Tensor, answers: Answers) -> None:
        super().__init__()
        for name, tensor in {"states": states, "contents": contents, **answers._asdict()}.items():
            self.register_buffer(name, tensor)

    @classmethod
    def empty(cls, width: int, outputs: int) -> "RetrievalBank":
        answers = Answers(torch.zeros(0, outputs), torch.zeros(0, dtype=torch.int64))
        return cls(torch.zeros(0, width), answers.hidden_until.clone(), answers)

    def visible(self, stamps: Stamps) -> Tensor:
        """`[seeds, examples]`. Time keeps a seed from its own label. Where there is none, its content does.

        That hides its twins too, which only a key could tell from it.
        """
        own = (self.contents == stamps.contents[:, None]) & (self.hidden_until == ALWAYS)
        return (self.hidden_until < stamps.cutoffs[:, None]) & ~own

    def _load_from_state_dict(self, stored: dict[str, Tensor], prefix: str, *rest: object) -> None:
        """Make room first: the number of examples comes with them."""
        for name, own in list(self.named_buffers()):
            setattr(self, name, own.new_empty(stored.get(prefix + name, own).shape))
        super()._load_from_state_dict(stored, prefix, *rest)

"""Terms that any module of a network may add to the training loss."""

from contextvars import ContextVar

from torch import Tensor, nn

_TERMS: ContextVar[list[Tensor]] = ContextVar("terms")


def add_to_loss(term: Tensor) -> None:
    """Add a scalar to the mean loss of this step's examples. Outside a training step it is dropped."""
    _TERMS.get([]).append(term)


class WithPenalties(nn.Module):
    """Returns a network's outputs, and the sum of what its modules added to the loss.

    Workers look for the weights in use by walking back from what `forward` returns, so the terms must leave by it.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: object) -> tuple[Tensor, Tensor | float]:
        terms: list[Tensor] = []
        token = _TERMS.set(terms)
        try:
            return self.network(batch), sum(term.float() for term in terms)
        finally:
            _TERMS.reset(token)

"""A user's own row encoder."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch_frame import TensorFrame

from reldl.nn.own import name_of
from reldl.nn.part import Part
from reldl.nn.rows import TableStats
from reldl.nn.stored_names import same_names
from reldl.utils.errors import Error


class UserEncoder(Part):
    """Spares the module empty batches and the statistics of a single row, and checks what it returns."""

    stored_names = same_names("module")

    def __init__(self, make: Callable[..., nn.Module], table: str, stats: TableStats, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.kinds = ", ".join(kind.value for kind in stats)
        self.subject = f"Your `encoder` {name_of(make)} for table {table!r}"
        col_stats: dict[str, object] = {}
        for columns in stats.values():
            col_stats.update(columns)
        col_names_dict = {kind: list(columns) for kind, columns in stats.items()}
        with self._reporting_failure("could not be made from `(col_stats, col_names_dict, channels)`"):
            # Copies, since the function may change its arguments, or hand out one module many times.
            made = make(copy.deepcopy(col_stats), col_names_dict, channels)
            self.module = copy.deepcopy(made)
        if not isinstance(made, nn.Module):
            raise Error(f"{self.subject} made a {type(made).__name__}. Return a torch.nn.Module.")
        if any(map(nn.parameter.is_lazy, made.parameters())):
            raise Error(
                f"{self.subject} has lazy layers, whose weights cannot be averaged. Give their sizes."
            )

    def forward(self, frame: TensorFrame) -> Tensor:
        if not len(frame):
            return torch.zeros(0, self.channels, device=frame.device)
        training = self.training and len(frame) > 1
        if self.module.training != training:
            self.module.train(training)
        with self._reporting_failure(f"failed on columns of the types {self.kinds}"):
            out = self.module(frame)
        if not isinstance(out, Tensor) or out.shape != (len(frame), self.channels):
            found = f"the shape {list(out.shape)}" if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise Error(
                f"{self.subject} returned {found}. Return [rows, channels]: {[len(frame), self.channels]}."
            )
        return out.to(torch.float32, copy=True)

    @contextmanager
    def _reporting_failure(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise Error(
                f"{self.subject} {what}: {error!r:.300}. Mend it, or choose encoders by table with a dict."
            ) from error

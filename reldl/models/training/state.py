"""A network in training, and its form in a checkpoint."""

import copy
import math
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from reldl.models.training.budget import Curve
from reldl.models.training.tensor_files import Stored
from reldl.nn.config import GNN
from reldl.nn.network import Network
from reldl.utils.errors import Error

_WARM_UP = 20
_AVERAGE_OVER = 200
_WEIGHT_DECAY = 0.05


class State:
    """All that one step hands to the next. The batches and the random numbers follow from `step`."""

    def __init__(self, network: Network, config: GNN) -> None:
        self.network, self.averaged = network, copy.deepcopy(network)
        self.best: dict[str, Tensor] = {}
        self.step, self.seconds, self.curve = 0, 0.0, Curve()
        self._rate = config.learning_rate
        self._weights: list[Tensor] = list(network.parameters())
        self._averages: list[Tensor] = list(self.averaged.parameters())
        # Such as the statistics of a batch norm in a user's encoder. Stored examples are filled in afresh.
        self._buffers = [
            (x, network.get_buffer(name))
            for name, x in self.averaged.named_buffers()
            if "memory." not in name
        ]
        self._optimizer = torch.optim.AdamW(self._weights, self._rate, weight_decay=_WEIGHT_DECAY, fused=True)

    def descend(self, loss: Tensor) -> None:
        """Take one step, and move the running average after it."""
        self.step += 1
        self._optimizer.param_groups[0]["lr"] = self._rate * min(self.step / _WARM_UP, 1)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._weights, max(4 / (self.step + 3), 1 / _AVERAGE_OVER))
            for copied, buffer in self._buffers:
                copied.copy_(buffer)

    def record(self, val_loss: float, batch_size: int) -> None:
        """Note how the running average does now, and keep it if it is the best so far."""
        if not math.isfinite(val_loss):
            raise Error("Training diverged. Lower the `learning_rate` of the GNN.")
        self.curve.add(self.step, self.step * batch_size, self.seconds, val_loss)
        if self.curve.best_step == self.step:
            self.best = copy.deepcopy(self.averaged.state_dict())

    def stored(self) -> Stored:
        groups: dict[Any, dict[str, Tensor]] = {
            "network": self.network.state_dict(),
            "averaged": self.averaged.state_dict(),
            "best": self.best,
            **self._optimizer.state_dict()["state"],
        }
        tensors = {f"{group}/{name}": x for group, found in groups.items() for name, x in found.items()}
        return {"step": self.step, "seconds": self.seconds, "curve": asdict(self.curve)}, tensors

    def restore(self, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for path, tensor in tensors.items():
            group, name = path.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        self.network.load_state_dict(groups.pop("network"))
        self.averaged.load_state_dict(groups.pop("averaged"))
        self.best = groups.pop("best", {})
        moments = {int(weight): found for weight, found in groups.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self.step, self.seconds, self.curve = header["step"], header["seconds"], Curve(**header["curve"])

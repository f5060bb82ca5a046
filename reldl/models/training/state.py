"""A network in training, and its form in a checkpoint."""

import copy
import math
from collections import defaultdict
from typing import Any
from urllib.parse import quote

import torch
from torch import Tensor

from reldl.models.training.budget import Curve
from reldl.models.training.tensor_files import Stored
from reldl.nn.config import GNN
from reldl.nn.network import Learner
from reldl.nn.stored_names import stored_names
from reldl.utils.errors import Error

_WARM_UP = 20
"""The steps over which the learning rate rises to its full size."""
_AVERAGE_OVER = 200
"""About the most steps that the running average of the weights spans."""
_WEIGHT_DECAY = 0.05
_MOMENTS = {"step": "step", "exp_avg": "exp_avg", "exp_avg_sq": "exp_avg_sq"}
"""What AdamW keeps for each weight, from torch's name to the stored one."""


class State:
    """All that one step hands to the next. The batches and the random numbers follow from `step`.

    A checkpoint holds its tensors as `<group>/<name>`. The groups are "network", "averaged" and "best", whose
    names are those of weights, and "moments:<weight>" for each weight that the optimiser has moved.
    """

    def __init__(self, network: Learner, config: GNN) -> None:
        self.network = network
        self.averaged = copy.deepcopy(network)
        self.best: dict[str, Tensor] = {}
        """The averaged weights with the lowest validation loss so far."""
        self.step = 0
        self.seconds = 0.0
        self.curve = Curve()
        self._rate = config.learning_rate
        self._weights: list[Tensor] = list(network.parameters())
        self._averages: list[Tensor] = list(self.averaged.parameters())
        # Such as the statistics of a batch norm in a user's encoder, which are copied and not averaged.
        self._buffers = list(zip(self.averaged.buffers(), network.buffers(), strict=True))
        self._optimizer = torch.optim.AdamW(self._weights, self._rate, weight_decay=_WEIGHT_DECAY, fused=True)

    def descend(self, loss: Tensor) -> None:
        """Take one step, and move the running average after it."""
        self.step += 1
        self._optimizer.param_groups[0]["lr"] = self._rate * min(self.step / _WARM_UP, 1)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        share_of_latest = max(4 / (self.step + 3), 1 / _AVERAGE_OVER)
        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._weights, share_of_latest)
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
        groups = {
            "network": self.network.state_dict(),
            "averaged": self.averaged.state_dict(),
            "best": self.best,
        }
        moment_groups = self._moment_groups()
        for position, moments in self._optimizer.state_dict()["state"].items():
            groups[moment_groups[position]] = {stored: moments[name] for name, stored in _MOMENTS.items()}
        tensors: dict[str, Tensor] = {}
        for group, members in groups.items():
            tensors |= {f"{group}/{name}": tensor for name, tensor in members.items()}
        return {"step": self.step, "seconds": self.seconds, "curve": self.curve.to_dict()}, tensors

    def restore(self, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for path, tensor in tensors.items():
            group, name = path.split("/", 1)
            groups[group][name] = tensor
        self.network.load_state_dict(groups["network"])
        self.averaged.load_state_dict(groups["averaged"])
        self.best = groups["best"]
        optimizer_state = {}
        for position, group in enumerate(self._moment_groups()):
            # Older checkpoints name a weight's moments by its position.
            if moments := groups[group] or groups[str(position)]:
                optimizer_state[position] = {name: moments[stored] for name, stored in _MOMENTS.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": optimizer_state})
        self.step = header["step"]
        self.seconds = header["seconds"]
        self.curve = Curve.from_dict(header["curve"])

    def _moment_groups(self) -> list[str]:
        """The group for each of the optimiser's weights. A user's module may have "/" in a name."""
        names = stored_names(self.network)
        return [f"moments:{quote(names[path], safe='')}" for path, _ in self.network.named_parameters()]

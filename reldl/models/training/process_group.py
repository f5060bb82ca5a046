"""The processes that train one network together."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from reldl.utils.jit import Array


@dataclass(frozen=True)
class ProcessGroup:
    """One process's view of them all. By default it is alone; any others are torch's process group."""

    rank: int = 0
    size: int = 1

    def share(self, indices: Array) -> Array:
        """This process's part of some examples."""
        return np.array_split(indices, self.size)[self.rank]

    def averaging(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the group."""
        if self.size == 1:
            return network
        # A batch that reaches no row of some table gives that table's weights no gradient.
        return DistributedDataParallel(network, find_unused_parameters=True)

    def total(self, value: float, device: torch.device) -> float:
        """The sum of everyone's value, so everyone must call this."""
        if self.size == 1:
            return value
        values = torch.tensor([value], dtype=torch.float64, device=device)
        torch.distributed.all_reduce(values)
        return values.item()


ALONE = ProcessGroup()

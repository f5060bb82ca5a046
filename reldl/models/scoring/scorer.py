"""From seeds and their summaries to predictions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from torch import Tensor

from reldl.data.snapshot.snapshot import Snapshot
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.blend import Blend
from reldl.models.training.objectives import Objective
from reldl.models.training.trees import FittedGBDT
from reldl.nn.own import Own, name_of
from reldl.utils.jit import Array


@dataclass(frozen=True)
class Parts:
    """A network, trees, or both."""

    gnn: FittedGNN | None
    gbdt: FittedGBDT | None

    def outputs(
        self, snapshot: Snapshot, seeds: Array, summaries: Array
    ) -> tuple[Tensor | None, Tensor | None]:
        return (
            self.gnn.outputs(snapshot, seeds, summaries) if self.gnn else None,
            self.gbdt.outputs(summaries) if self.gbdt else None,
        )

    def __str__(self) -> str:
        network = [name_of(self.gnn.config.conv)] if self.gnn else []
        return " + ".join(network + ["trees"] * bool(self.gbdt))


@dataclass(frozen=True)
class Scorer:
    objective: Objective
    parts: Parts
    blend: Blend

    def predict(self, snapshot: Snapshot, seeds: Array, summaries: Array) -> Array:
        return self.objective.predictions(self.blend(*self.parts.outputs(snapshot, seeds, summaries))).numpy()

    @property
    def own(self) -> Own:
        """The user's objects, which `stored` leaves out and `restore` needs."""
        return self.parts.gnn.config.own if self.parts.gnn else {}

    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Settings, statistics and trees as JSON values, and the network's weights."""
        gnn, gbdt = self.parts.gnn, self.parts.gbdt
        settings = {
            "blend": asdict(self.blend),
            "network": gnn and gnn.to_dict(),
            "trees": gbdt and gbdt.to_dict(),
        }
        return settings, dict(gnn.network.state_dict()) if gnn else {}

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        weights: Mapping[str, Tensor],
        objective: Objective,
        frame: NetworkContext,
        own: Own,
    ) -> Self:
        network, trees = settings["network"], settings["trees"]
        gnn = network and FittedGNN.from_dict(network, weights, frame, own)
        gbdt = trees and FittedGBDT.from_dict(trees)
        return cls(objective, Parts(gnn, gbdt), Blend(**settings["blend"]))

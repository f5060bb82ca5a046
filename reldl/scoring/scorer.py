"""From seeds and their summaries to predictions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from torch import Tensor

from reldl.graph.kernel import Array
from reldl.nn.own import Own, name_of
from reldl.scoring.neural import Frame, Neural
from reldl.snapshot.snapshot import Snapshot
from reldl.training.blend import Blend
from reldl.training.objectives import Objective
from reldl.training.trees import Forest


@dataclass(frozen=True)
class Parts:
    """A network, trees, or both."""

    neural: Neural | None
    forest: Forest | None

    def outputs(
        self, snapshot: Snapshot, seeds: Array, summaries: Array
    ) -> tuple[Tensor | None, Tensor | None]:
        return (
            self.neural.outputs(snapshot, seeds, summaries) if self.neural else None,
            self.forest.outputs(summaries) if self.forest else None,
        )

    def __str__(self) -> str:
        network = [name_of(self.neural.config.conv)] if self.neural else []
        return " + ".join(network + ["trees"] * bool(self.forest))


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
        return self.parts.neural.config.own if self.parts.neural else {}

    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Settings, statistics and trees as JSON values, and the network's weights."""
        neural, forest = self.parts.neural, self.parts.forest
        settings = {
            "blend": asdict(self.blend),
            "network": neural and neural.to_dict(),
            "trees": forest and forest.to_dict(),
        }
        return settings, dict(neural.network.state_dict()) if neural else {}

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        weights: Mapping[str, Tensor],
        objective: Objective,
        frame: Frame,
        own: Own,
    ) -> Self:
        network, trees = settings["network"], settings["trees"]
        neural = network and Neural.from_dict(network, weights, frame, own)
        forest = trees and Forest.from_dict(trees)
        return cls(objective, Parts(neural, forest), Blend(**settings["blend"]))

"""Held-out metrics beside baselines."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from reldl.errors import unknown
from reldl.graph.kernel import Array
from reldl.metrics import measure
from reldl.times import NEVER, show


@dataclass(frozen=True)
class Holdout:
    """One split's labels, and what the model and any others predicted for them."""

    cutoffs: Array
    labels: Array
    weights: Array
    predictions: dict[str, Array]


class Evaluation(Mapping[str, float]):
    """Metrics by name, such as `evaluation["auroc"]`.

    `others` holds the same metrics for the model's parts and for simple predictors, on the same labels.
    """

    def __init__(self, kind: str, split: str, holdout: Holdout, notes: list[str]) -> None:
        self.split, self.count, self.notes = split, len(holdout.labels), notes
        self.others = {
            name: measure(kind, holdout.labels, x, holdout.weights) for name, x in holdout.predictions.items()
        }
        self._metrics = self.others.pop("model")
        ends = dict.fromkeys(show(x) for x in (holdout.cutoffs.min(), holdout.cutoffs.max()) if x != NEVER)
        self._period = f" at {' to '.join(ends)}" if ends else ""

    def __getitem__(self, metric: str) -> float:
        if metric not in self._metrics:
            raise KeyError(str(unknown("metric", metric, self._metrics)))
        return self._metrics[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        columns = {"model": self._metrics, **self.others}
        lines = [f"{self.count:,} {self.split} labels{self._period}"]
        lines.append(" " * 18 + "".join(f"{name:>12}" for name in columns))
        lines += [
            f"{metric:<18}" + "".join(f"{x[metric]:>12.4f}" for x in columns.values()) for metric in self
        ]
        return "\n".join(lines + self.notes)

"""Every call of LightGBM. It imports no torch, so that it can run in a process that has none."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Settings = dict[str, Any]


class Predictor:
    def __init__(self, text: str) -> None:
        self._booster = lightgbm.Booster(model_str=text)

    def predict(self, table: Array, **options: Any) -> Array:
        return np.asarray(self._booster.predict(table, **options))


class Trainer:
    """Grows one booster for each problem, a round at a time."""

    def __init__(
        self,
        table: Array,
        weights: Array,
        problems: Sequence[tuple[Settings, Array, Any]],
        settings: Settings,
        validation: Array | None,
    ) -> None:
        """A problem is its own settings, its labels, and the outputs that boosting starts from."""
        self._validation = validation
        self._threads = settings["num_threads"]
        self._boosters = []
        for problem, labels, start in problems:
            starts = np.repeat(start, len(labels))
            data = lightgbm.Dataset(table, labels, weight=weights, init_score=starts, params=settings)
            self._boosters.append(lightgbm.Booster(settings | problem, data))

    def grow(self) -> list[int]:
        """Add a round, and return how many each booster has. One that finds no split gains none."""
        for booster in self._boosters:
            booster.update()
        return [booster.current_iteration() for booster in self._boosters]

    def added_since(self, rounds: Sequence[int]) -> Array:
        """What the trees after so many rounds add to the outputs on the validation table."""
        assert self._validation is not None
        parts: list[Any] = []
        for booster, first in zip(self._boosters, rounds, strict=True):
            if booster.current_iteration() > first:
                added = booster.predict(
                    self._validation, start_iteration=first, raw_score=True, num_threads=self._threads
                )
            else:
                added = np.zeros((len(self._validation), booster.num_model_per_iteration()))
            parts.append(added)
        return np.column_stack(parts)

    def texts(self, rounds: Sequence[int]) -> list[str]:
        """Each booster up to so many rounds; with -1, all of it."""
        return [booster.model_to_string(last) for booster, last in zip(self._boosters, rounds, strict=True)]


def gains(table: Array, weights: Array, targets: Sequence[Array], settings: Settings, rounds: int) -> Array:
    """What a booster for each target gains from each column, in total."""
    data = lightgbm.Dataset(table, weight=weights, params=settings).construct()
    total = np.zeros(table.shape[1])
    for target in targets:
        total += lightgbm.train(settings, data.set_label(target), rounds).feature_importance("gain")
    return total

"""Gradient-boosted trees on the features."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from reldl.models.training.boosters import Booster, lightgbm_calls
from reldl.models.training.budget import Budget, Curve
from reldl.models.training.examples import Examples
from reldl.models.training.objectives import Objective
from reldl.utils.jit import Array
from reldl.utils.validation import Constraints, apply_constraints, check_count, check_number, optional

_CHECK_EVERY = 10
_PATIENCE = 5
"""In checks."""
_REPEATABLE = {
    "verbose": -1,
    "deterministic": True,
    "force_col_wise": True,
    "enable_bundle": False,
    "feature_pre_filter": False,
}
_CONSTRAINTS: Constraints = {
    "leaves": optional(partial(check_count, least=2)),
    "learning_rate": optional(partial(check_number, positive=True)),
    "min_examples": partial(check_count, least=1),
    "max_rounds": partial(check_count, least=1),
}


@dataclass(frozen=True, kw_only=True)
class Trees:
    """The settings of gradient-boosted trees, which LightGBM trains on the exact aggregates.

    Pass it to `fit` as `model`, alone or in a list. "trees" stands for `Trees()`.

    Attributes:
        leaves: The most in one tree. By default they grow with the number of labels, from 6 to 31.
        learning_rate: By default 0.06, rising to 0.15 between 100,000 and 600,000 labels.
        min_examples: The fewest in a leaf; fewer where there are few labels.
        max_rounds: Training ends here if early stopping has not ended it.

    Examples:
        >>> small = reldl.fit(db, task, model=reldl.Trees(leaves=4, max_rounds=20))
        >>> small.history["step"].to_list()
        [10, 20]
    """

    leaves: int | None = None
    learning_rate: float | None = None
    min_examples: int = 40
    max_rounds: int = 2000

    def __post_init__(self) -> None:
        apply_constraints(self, _CONSTRAINTS)

    def to_dict(self) -> dict[str, Any]:
        """The settings as JSON values, under their stored names."""
        return {
            "leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_examples": self.min_examples,
            "max_rounds": self.max_rounds,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        return cls(
            leaves=stored["leaves"],
            learning_rate=stored["learning_rate"],
            min_examples=stored["min_examples"],
            max_rounds=stored["max_rounds"],
        )


@dataclass(frozen=True)
class FittedGBDT:
    """Trained trees. Their outputs mean what a network's do."""

    config: Trees
    boosters: list[Booster]

    def outputs(self, features: Array) -> Tensor:
        """`[examples, outputs]`, before any sigmoid or exp."""
        raw = [booster.predict(padded(features), raw_score=True) for booster in self.boosters]
        return torch.from_numpy(np.column_stack(raw)).float()

    def to_dict(self) -> dict[str, Any]:
        return {"config": self.config.to_dict(), "boosters": [booster.text for booster in self.boosters]}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        lightgbm_calls()  # If it is missing, say so now and not at the first score.
        return cls(Trees.from_dict(stored["config"]), [Booster(text) for text in stored["boosters"]])


def train_trees(
    objective: Objective, examples: Examples, validation: Examples | None, config: Trees, budget: Budget
) -> tuple[FittedGBDT, Curve]:
    """Boost until the validation loss stops falling; without validation labels, for `config.max_rounds`."""
    started = time.perf_counter()
    features = padded(examples.features)
    validation_features = padded(validation.features) if validation else None
    problems = list(objective.tree_problems(examples.labels))
    settings = _lightgbm_settings(config, len(examples), features.shape[1], budget.seed)
    # Plain tuples, since LightGBM's own process must not import their class, and with it torch.
    plain_problems = [tuple(problem) for problem in problems]
    trainer = lightgbm_calls().Trainer(
        features, examples.weights, plain_problems, settings, validation_features
    )

    curve = Curve()
    validation_outputs = torch.zeros(1)
    # Each booster counts its own rounds, since one may find no split. -1 stands for all of them.
    rounds_checked = [0] * len(problems)
    best_rounds = [-1] * len(problems)
    with budget.training("Training trees", "rounds") as bar:
        for step in range(1, config.max_rounds + 1):
            rounds = trainer.grow()
            bar.update()
            is_last = step == config.max_rounds or budget.must_stop()
            if validation and (is_last or step % _CHECK_EVERY == 0):
                added = torch.from_numpy(trainer.added_since(rounds_checked)).float()
                validation_outputs = validation_outputs + added
                rounds_checked = rounds
                loss = float(validation.losses(objective, validation_outputs).mean())
                curve.add(step, step * len(examples), time.perf_counter() - started, loss)
                if curve.best_step == step:
                    best_rounds = rounds
                bar.set_postfix_str(f"validation loss {min(curve.val_loss):.4f}")
            if is_last or curve.stalled(_PATIENCE):
                break
    return FittedGBDT(config, [Booster(text) for text in trainer.texts(best_rounds)]), curve


def _lightgbm_settings(config: Trees, example_count: int, feature_count: int, seed: int) -> dict[str, Any]:
    """The more labels there are, the larger the trees and their steps."""
    usual_leaves = int(np.clip(example_count**0.5 / 12, 6, 31))
    usual_learning_rate = float(np.clip(0.06 * (example_count / 1e5) ** 0.5, 0.06, 0.15))
    return _REPEATABLE | {
        "seed": seed % 2**31,
        "num_threads": torch.get_num_threads(),
        "num_leaves": config.leaves or usual_leaves,
        "learning_rate": config.learning_rate or usual_learning_rate,
        "min_data_in_leaf": min(config.min_examples, max(example_count // 50, 2)),
        "feature_fraction": min(max(0.2, 16 / feature_count), 1),
        "extra_trees": True,
        "lambda_l2": min(10, example_count / 200),
        "max_bin": 63,
        "bin_construct_sample_cnt": 8192,
    }


def usefulness(examples: Examples, seed: int) -> Array:
    """How much a small forest gains from each feature, whatever the kind of label."""
    labels = examples.labels
    random = np.random.default_rng(seed)
    if labels.dtype.kind == "f":
        targets = [rankdata(labels)]
    else:
        # Classes have no order, so look at them from a few random directions.
        flags = labels if labels.ndim == 2 else labels[:, None] == np.unique(labels)
        targets = list(random.normal(size=(4, flags.shape[1])) @ flags.T)
    settings = _REPEATABLE | {
        "seed": seed % 2**31,
        "num_threads": torch.get_num_threads(),
        "num_leaves": 12,
        "learning_rate": 0.08,
        "feature_fraction": min(max(0.1, 32 / examples.features.shape[1]), 1),
        "min_data_in_leaf": min(30, max(len(labels) // 50, 2)),
        "max_bin": 15,
        "bin_construct_sample_cnt": 2048,
    }
    scaled = [target / max(target.std(), 1e-9) for target in targets]
    rounds = 100 // len(targets)
    gains: Array = lightgbm_calls().gains(examples.features, examples.weights, scaled, settings, rounds)
    return gains


def padded(features: Array) -> Array:
    """LightGBM needs a column, even if there is nothing to say."""
    return features if features.shape[1] else np.zeros((len(features), 1), np.float32)

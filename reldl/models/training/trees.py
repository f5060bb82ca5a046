"""Gradient-boosted trees on the summaries."""

import time
from dataclasses import dataclass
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
from reldl.utils.validation import check_count, check_number

_CHECK_EVERY = 10
_PATIENCE = 5
_REPEATABLE = {
    "verbose": -1,
    "deterministic": True,
    "force_col_wise": True,
    "enable_bundle": False,
    "feature_pre_filter": False,
}


@dataclass(frozen=True, kw_only=True)
class Trees:
    """LightGBM on the exact aggregates. Pass it to `fit` as `model`."""

    leaves: int | None = None
    """By default they grow with the number of labels, from 6 to 31."""
    learning_rate: float | None = None
    """By default 0.06, rising to 0.15 between 100,000 and 600,000 labels."""
    min_examples: int = 40
    """The fewest in a leaf; fewer where there are few labels."""
    max_rounds: int = 2000

    def __post_init__(self) -> None:
        checked: dict[str, float] = {
            "min_examples": check_count("min_examples", self.min_examples, least=1),
            "max_rounds": check_count("max_rounds", self.max_rounds, least=1),
        }
        if self.leaves is not None:
            checked["leaves"] = check_count("leaves", self.leaves, least=2)
        if self.learning_rate is not None:
            checked["learning_rate"] = check_number("learning_rate", self.learning_rate, positive=True)
        for option, value in checked.items():
            object.__setattr__(self, option, value)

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

    def outputs(self, summaries: Array) -> Tensor:
        raw = [booster.predict(padded(summaries), raw_score=True) for booster in self.boosters]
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
    started, table = time.perf_counter(), padded(examples.summaries)
    settings = _REPEATABLE | {
        "seed": budget.seed % 2**31,
        "num_threads": torch.get_num_threads(),
        "num_leaves": config.leaves or int(np.clip(len(examples) ** 0.5 / 12, 6, 31)),
        "learning_rate": config.learning_rate
        or float(np.clip(0.06 * (len(examples) / 1e5) ** 0.5, 0.06, 0.15)),
        "min_data_in_leaf": min(config.min_examples, max(len(examples) // 50, 2)),
        "feature_fraction": min(max(0.2, 16 / table.shape[1]), 1),
        "extra_trees": True,
        "lambda_l2": min(10, len(examples) / 200),
        "max_bin": 63,
        "bin_construct_sample_cnt": 8192,
    }
    problems = list(objective.tree_problems(examples.labels))
    checked = padded(validation.summaries) if validation else None
    trainer = lightgbm_calls().Trainer(table, examples.weights, problems, settings, checked)
    curve = Curve()
    outputs = torch.zeros(1)
    rounds_checked = [0] * len(problems)
    best_rounds = [-1] * len(problems)
    with budget.training("Training trees", "rounds") as bar:
        for step in range(1, config.max_rounds + 1):
            rounds = trainer.grow()
            bar.update()
            last = step == config.max_rounds or budget.must_stop()
            if validation and (last or step % _CHECK_EVERY == 0):
                outputs = outputs + torch.from_numpy(trainer.added_since(rounds_checked)).float()
                rounds_checked = rounds
                loss = float(validation.losses(objective, outputs).mean())
                curve.add(step, step * len(examples), time.perf_counter() - started, loss)
                if curve.best_step == step:
                    best_rounds = rounds
                bar.set_postfix_str(f"validation loss {min(curve.val_loss):.4f}")
            if last or curve.stalled(_PATIENCE):
                break
    return FittedGBDT(config, [Booster(text) for text in trainer.texts(best_rounds)]), curve


def usefulness(examples: Examples, seed: int) -> Array:
    """How much a small forest gains from each summary, whatever the kind of label."""
    labels, random = examples.labels, np.random.default_rng(seed)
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
        "feature_fraction": min(max(0.1, 32 / examples.summaries.shape[1]), 1),
        "min_data_in_leaf": min(30, max(len(labels) // 50, 2)),
        "max_bin": 15,
        "bin_construct_sample_cnt": 2048,
    }
    scaled = [target / max(target.std(), 1e-9) for target in targets]
    rounds = 100 // len(targets)
    gains: Array = lightgbm_calls().gains(examples.summaries, examples.weights, scaled, settings, rounds)
    return gains


def padded(summaries: Array) -> Array:
    """LightGBM needs a column, even if there is nothing to say."""
    return summaries if summaries.shape[1] else np.zeros((len(summaries), 1), np.float32)

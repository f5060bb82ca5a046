"""Reading the arguments of `fit`, so that a mistake in any of them is found before the work starts."""

import math
from dataclasses import dataclass
from datetime import timedelta
from os import PathLike

import torch

from reldl.models.distributed import Workers
from reldl.models.estimators.base import Estimators
from reldl.models.estimators.gnn import networks_among
from reldl.models.estimators.registry import read_estimators
from reldl.models.fitting.plan import Plan
from reldl.models.fitting.search import require_optuna
from reldl.models.training.budget import Budget
from reldl.models.training.checkpoints import Checkpoint
from reldl.models.training.devices import choose_device
from reldl.plans.reading import read_plans
from reldl.utils.errors import Error
from reldl.utils.times import SECOND, Duration
from reldl.utils.validation import check_count


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `fit` but for the database and the task, checked and in the form that the steps use."""

    estimators: Estimators
    plans: list[Plan]
    budget: Budget
    """With the seed, the deadline and `progress`."""
    device: torch.device
    workers: Workers | None
    trials: int
    refit: bool | None
    checkpoint: Checkpoint


def read_options(
    started: float,
    *,
    ranking: bool,
    model: object,
    plans: object,
    seed: int,
    time_budget: str | timedelta | None,
    device: str | torch.device,
    search: int,
    refit: bool | None,
    checkpoint: str | PathLike[str] | None,
    workers: int | None,
    progress: bool | None,
) -> FitOptions:
    budget = Budget(check_count("seed", seed), progress, _deadline(started, time_budget))
    estimators = read_estimators(model, ranking)
    if ranking and workers is not None:
        raise Error("A ranking task trains and scores in one process. Leave `workers` out.")
    for estimator in estimators.values():
        estimator.check(ranking)
    trials = check_count("search", search)
    if trials:
        require_optuna()
    given = {"search": search, "refit": refit, "workers": workers, "ranking": ranking}
    checked_plans = read_plans(plans, networks_among(estimators), given)

    # The workers may have GPUs though this machine has none.
    own_device = choose_device("auto" if workers and device == "cuda" else device)
    cluster = None
    if workers is not None:
        cluster = Workers.available(workers, device == "cuda" or own_device.type == "cuda")
    return FitOptions(
        estimators, checked_plans, budget, own_device, cluster, trials, refit, Checkpoint(checkpoint)
    )


def _deadline(started: float, time_budget: str | timedelta | None) -> float:
    if time_budget is None:
        return math.inf
    return started + Duration.parse(time_budget, "time budget").longest / SECOND

"""A search over settings, on validation labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from reldl.models.fitting.trainer import Recipe
from reldl.models.training.budget import Budget
from reldl.utils.errors import Error
from reldl.utils.processes import Lock

if TYPE_CHECKING:
    from optuna import Trial

_verbosity = Lock()


def require_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise Error("`search` needs Optuna. Run: pip install optuna") from None
    return optuna


def search(start: Recipe, trials: int, loss_of: Callable[[Recipe], float], budget: Budget) -> None:
    """Call `loss_of` on variations of a recipe that Optuna proposes, while there is time."""
    trainer = _quiet_study(budget.seed)
    for _ in range(trials):
        # Once one attempt has run out of time, the next would have even less.
        if budget.cuts or budget.must_stop():
            break
        trial = trainer.ask()
        trainer.tell(trial, loss_of(_vary(start, trial)))


@_verbosity.held()
def _quiet_study(seed: int) -> Any:
    """Optuna logs each new study, at a level that the whole process shares."""
    optuna = require_optuna()
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=5))
    finally:
        optuna.logging.set_verbosity(verbosity)


def _vary(recipe: Recipe, trial: "Trial") -> Recipe:
    network, trees = recipe.network, recipe.trees
    if network:
        widen = trial.suggest_categorical("neighbors", [0.5, 1.0, 2.0])
        network = replace(
            network,
            channels=network.heads * trial.suggest_categorical("channels", [8, 16, 32]),
            neighbors=[max(int(k * widen), 1) for k in network.neighbors],
            dropout=trial.suggest_float("dropout", 0.0, 0.5),
            learning_rate=trial.suggest_float("network learning rate", 5e-4, 1e-2, log=True),
        )
    if trees:
        trees = replace(
            trees,
            leaves=trial.suggest_int("leaves", 4, 128, log=True),
            min_examples=trial.suggest_int("min examples", 5, 300, log=True),
            learning_rate=trial.suggest_float("trees learning rate", 0.02, 0.1, log=True),
        )
    return Recipe(network, trees)

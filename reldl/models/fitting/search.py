"""A search over settings, on validation labels."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from reldl.models.estimators.base import Estimators, Suggester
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


def search(start: Estimators, trials: int, loss_of: Callable[[Estimators], float], budget: Budget) -> None:
    """Call `loss_of` on variations of the estimators that Optuna proposes, while there is time."""
    study = _quiet_study(budget.seed)
    for _ in range(trials):
        # Once one attempt has run out of time, the next would have even less.
        if budget.interruptions or budget.must_stop():
            break
        trial = study.ask()
        varied = {name: estimator.varied(_TrialSuggester(trial, name)) for name, estimator in start.items()}
        study.tell(trial, loss_of(varied))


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


class _TrialSuggester(Suggester):
    """One member's view of an Optuna trial."""

    def __init__(self, trial: "Trial", member: str) -> None:
        self._trial = trial
        self._member = member

    def choice(self, setting: str, choices: list[float]) -> float:
        return self._trial.suggest_categorical(self._parameter(setting), choices)

    def integer(self, setting: str, low: int, high: int, log: bool = False) -> int:
        return self._trial.suggest_int(self._parameter(setting), low, high, log=log)

    def number(self, setting: str, low: float, high: float, log: bool = False) -> float:
        return self._trial.suggest_float(self._parameter(setting), low, high, log=log)

    def _parameter(self, setting: str) -> str:
        """Two members with a setting of the same name each get their own value."""
        return f"{self._member} {setting}" if setting in self._trial.params else setting

"""Training the ensemble: once, for each trial of a search, and again on all labels."""

from dataclasses import dataclass

import numpy as np

from reldl.models.estimators.base import Estimators, training_order
from reldl.models.estimators.ensemble import Ensemble, MemberOutputs
from reldl.models.fitting.search import search
from reldl.models.fitting.trainer import Trainer
from reldl.models.training.budget import Budget, Curve
from reldl.utils.jit import Array


@dataclass(frozen=True)
class Training:
    """What training gave."""

    ensemble: Ensemble
    refitted: bool
    """Whether the ensemble has learnt from all labels. The other fields describe the one before that."""
    predictions: dict[str, dict[str, Array]]
    """For each held-out split, what the "model" and each member predicted."""
    curves: dict[str, Curve]
    notes: list[str]


@dataclass(frozen=True)
class _Attempt:
    """One choice of settings, trained on the training labels."""

    ensemble: Ensemble
    validation_outputs: MemberOutputs
    validation_loss: float
    cut_short: bool


def train_ensemble(
    trainer: Trainer, estimators: Estimators, trials: int, refit: bool, budget: Budget
) -> Training:
    """Find the best settings, predict the held-out labels with them, and then perhaps learn from those too."""
    labels = trainer.labels
    growth = len(labels.rows) / len(labels.of("train"))
    # A refit takes more rounds over more labels, and is of use only if it finishes.
    share = 1 / (1 + growth**1.5) if refit else 1
    with budget.share(share):
        best = _best_attempt(trainer, estimators, trials, budget)
        predictions = {"val": trainer.held_out(best.ensemble, "val", best.validation_outputs)}
        if len(labels.of("test")):
            predictions["test"] = trainer.held_out(best.ensemble, "test")

    notes = []
    if best.cut_short:
        cause = "an interrupt" if budget.interrupted else "`time_budget`"
        notes.append(f"Training was cut short by {cause}. More time may give a better model.")
    refitted = _refit(trainer, best.ensemble, growth, budget) if refit else None
    if refit and not refitted:
        notes.append("The refit was cut short, so this model has learnt from the training labels only.")
    return Training(
        refitted or best.ensemble, refitted is not None, predictions, _curves(best.ensemble), notes
    )


def _best_attempt(trainer: Trainer, estimators: Estimators, trials: int, budget: Budget) -> _Attempt:
    best = _attempt(trainer, estimators, budget)

    def loss_of(varied: Estimators) -> float:
        nonlocal best
        attempt = _attempt(trainer, varied, budget)
        if attempt.validation_loss < best.validation_loss:
            best = attempt
        return attempt.validation_loss

    if trials:
        with budget.interruptible():
            search(estimators, trials, loss_of, budget)
    return best


def _attempt(trainer: Trainer, estimators: Estimators, budget: Budget) -> _Attempt:
    interruptions_before = budget.interruptions
    validation = trainer.split("val")
    members = trainer.train(estimators, trainer.labels.of("train"), validation, budget)
    outputs = trainer.outputs(members, validation)
    ensemble = Ensemble.fit(trainer.objective, members, validation, outputs)
    loss = float(validation.losses(trainer.objective, ensemble.combine(outputs)).mean())
    return _Attempt(ensemble, outputs, loss, cut_short=budget.interruptions > interruptions_before)


def _refit(trainer: Trainer, ensemble: Ensemble, growth: float, budget: Budget) -> Ensemble | None:
    """Train on every label for as many passes as did best before. None if that could not be finished."""
    interruptions_before = budget.interruptions
    if budget.must_stop():
        return None
    examples_before = len(trainer.labels.of("train"))
    estimators = {
        name: member.estimator.for_refit(member.curve or Curve(), examples_before, growth)
        for name, member in ensemble.members.items()
    }
    with budget.interruptible():
        members = trainer.train(estimators, np.arange(len(trainer.examples)), None, budget)
    if budget.interruptions > interruptions_before:
        return None
    return ensemble.refitted(members)


def _curves(ensemble: Ensemble) -> dict[str, Curve]:
    """In the order in which the members were trained."""
    members = ensemble.members
    names = training_order({name: member.estimator for name, member in members.items()})
    return {name: curve for name in names if (curve := members[name].curve)}

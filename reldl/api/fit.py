"""`reldl.fit`."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from os import PathLike

import numpy as np
import torch

from reldl.api.baselines import fit_baselines
from reldl.api.database import Database
from reldl.api.fitted import Fitted, Record
from reldl.api.fitted_ranking import FittedRanking
from reldl.api.model import Model
from reldl.features.pipeline import FeaturePipeline
from reldl.inspection.explaining import importance_of
from reldl.inspection.monitoring.drift import profile
from reldl.inspection.monitoring.feeds import Feeds
from reldl.models.distributed import Workers
from reldl.models.estimators.base import Estimator, Estimators
from reldl.models.estimators.ensemble import Ensemble, MemberOutputs
from reldl.models.estimators.gnn import networks_among
from reldl.models.estimators.registry import read_estimators
from reldl.models.fitting.checks import check_learnable, label_notes, population_notes
from reldl.models.fitting.identity import identity
from reldl.models.fitting.plan import Plan
from reldl.models.fitting.planning import settle_plans
from reldl.models.fitting.ranking import RankingTrainer
from reldl.models.fitting.search import require_optuna
from reldl.models.fitting.search import search as run_search
from reldl.models.fitting.trainer import Trainer
from reldl.models.training.boosters import has_lightgbm
from reldl.models.training.budget import Budget, Curve
from reldl.models.training.checkpoints import Checkpoint
from reldl.models.training.devices import choose_device
from reldl.models.training.trees import Trees
from reldl.nn.config import GNN
from reldl.plans.reading import read_plans
from reldl.task.audit.report import report
from reldl.task.audit.review import review
from reldl.task.labels.budget import within_budget
from reldl.task.labels.clocks import has_time
from reldl.task.labels.labelling import label
from reldl.task.task import Task, task_on
from reldl.utils.errors import Error
from reldl.utils.times import NEVER, SECOND, Duration
from reldl.utils.validation import check_count

Member = str | GNN | Trees | Estimator

_FEW_LABELS = 20_000
"""Up to so many, the two sevenths that are held out are missed, and a second training is cheap."""


def fit(
    db: Database,
    task: Task | str,
    *,
    model: Member | Sequence[Member] = "auto",
    plans: Sequence[str | Plan] = (),
    seed: int = 0,
    time_budget: str | timedelta | None = None,
    device: str | torch.device = "auto",
    search: int = 0,
    refit: bool | None = None,
    checkpoint: str | PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Model:
    """Train on the task's training labels until the validation loss stops falling.

    Ctrl-C during training ends it early and returns the best model so far.

    Args:
        db: What `connect` returned. It is not changed.
        task: What to predict. The name of a column stands for `Task.from_column`.
        model: "auto" (a network and trees together), "trees", a layer name ("sage", "rgcn", "hgt"),
            a `GNN`, a `Trees` or a registered estimator; or a list of them, for an ensemble.
        plans: Ways to train, from `reldl.plans`, as objects or as names such as "edge_dropping".
        seed: The same seed, data and machine give the same model, unless time runs out.
        time_budget: How long the whole call may take, such as "5min". Training gets what is left
            after reading, labelling and summarising.
        device: "cpu", "cuda", or "auto" for a GPU where there is one.
        search: How many other settings to try on the validation labels.
        refit: Finally train again on all labels. `evaluate` still reports the model before that.
            By default it is done only for `Task.from_column` without time, with up to 20,000 labels.
        checkpoint: A folder to save the work in. Called again in the same way, a killed fit resumes.
        workers: How many Ray workers train the network, each on a core or a GPU. By default, this process.
        progress: Whether to show progress bars; by default, in terminals and notebooks.
    """
    deadline, ranking = _deadline(time_budget), isinstance(task, Task) and task.target is not None
    estimators = read_estimators(model, ranking)
    networks = networks_among(estimators)
    if ranking and workers is not None:
        raise Error("A ranking task trains and scores in one process. Leave `workers` out.")
    # The workers may have GPUs though this machine has none.
    where = choose_device("auto" if workers and device == "cuda" else device)
    spec = task_on(db, task)
    check_count("seed", seed)
    check_count("search", search)
    if search:
        require_optuna()
    for estimator in estimators.values():
        estimator.check(ranking)
    options = {"search": search, "refit": refit, "workers": workers, "ranking": ranking}
    planned = read_plans(plans, networks, options)
    on_gpus = device == "cuda" or where.type == "cuda"
    team = None if workers is None else Workers.available(workers, on_gpus)
    budget, saved = Budget(int(seed), progress, deadline), Checkpoint(checkpoint)

    source = spec.snapshot(db)
    labels = label(spec, source)
    check_learnable(spec, source, labels)
    decided = review(source, spec, labels)
    settle_plans(planned, db, spec, labels, decided, networks, budget.seed)
    pipeline = FeaturePipeline.after_audit(source, decided, spec)
    snapshot = pipeline.snapshot(db)
    all_labels = labels
    labels = within_budget(labels, source.array_cache.memory_limit, budget.seed)
    pipeline = pipeline.fit(snapshot, labels)
    notes = population_notes(pipeline, snapshot, all_labels) + label_notes(spec, snapshot, all_labels)
    if not ranking and not has_lightgbm():
        notes.append(
            "LightGBM could not load, so aggregates were ranked by correlation, and no baseline has trees."
        )
    if labels.whole:
        notes.append(f"The fit used a random {len(labels.rows):,} of the {len(labels.whole.rows):,} labels.")
    summarised = not ranking and any(estimator.reads_features for estimator in estimators.values())
    trainer = (RankingTrainer if ranking else Trainer)(
        pipeline, db, labels, summarised, budget.seed, where, team, saved, planned
    )
    saved.begin(lambda: identity(trainer, estimators))

    if refit is None:
        refit = spec.column is not None and not has_time(source) and len(labels.rows) <= _FEW_LABELS
        refit &= not any("refit" in plan.excludes for plan in planned)
    growth = len(labels.rows) / len(labels.of("train"))
    # A refit takes more rounds over more labels, and is of use only if it finishes.
    with budget.share(1 / (1 + growth**1.5) if refit else 1):
        best = _best_attempt(trainer, estimators, search, budget)
        predictions = {"val": trainer.held_out(best.ensemble, "val", best.outputs)}
        if len(labels.of("test")):
            predictions["test"] = trainer.held_out(best.ensemble, "test")
    ensemble, learnt = best.ensemble, labels.of("val")
    if best.cut_short:
        cause = "an interrupt" if budget.interrupted else "`time_budget`"
        notes.append(f"Training was cut short by {cause}. More time may give a better model.")
    if refit and (refitted := _refit(trainer, best, growth, budget)):
        ensemble, learnt = refitted, np.arange(len(labels.rows))
    elif refit:
        notes.append("The refit was cut short, so this model has learnt from the training labels only.")

    checked = labels.of("val")
    last = int(labels.cutoffs[learnt].max())
    reached = trainer.tables(ensemble)
    sample = snapshot, labels.rows[checked], labels.cutoffs[checked]
    record = Record(
        kind=labels.kind,
        classes=labels.classes,
        seed=budget.seed,
        learnt_until=None if last == NEVER else spec.horizon.after(last),
        notes=notes,
        curves=best.curves,
        importance=[] if ranking else importance_of(trainer.pipeline, ensemble, *sample),
        audit=report(source, decided, spec, labels.whole or labels, reached).rows(),
        refitted=ensemble is not best.ensemble,
    )
    until = spec.trained_until(labels)
    read = reached.union(spec.query.tables(snapshot.frames) if spec.query else ())
    if spec.column is not None and not trainer.point_in_time.schema.links:
        read = set()  # A row that is scored by its own columns misses no earlier ones.
    fitted = (FittedRanking if ranking else Fitted)(
        trainer.pipeline,
        ensemble,
        record,
        None if ranking else fit_baselines(trainer, snapshot, until, budget.seed),
        Feeds.fit(spec, snapshot, read, until),
        profile(snapshot, reached, until, trainer.pipeline.unit),
        holdouts={},
        scope=trainer.scope if isinstance(trainer, RankingTrainer) else None,
    )
    for split, predicted in predictions.items():
        fitted.holdouts[split] = fitted.beside_baselines(snapshot, labels, labels.of(split), predicted)
    saved.end()
    return Model(fitted)


@dataclass(frozen=True)
class _Attempt:
    ensemble: Ensemble
    outputs: MemberOutputs
    """On the validation labels."""
    loss: float
    cut_short: bool

    @property
    def curves(self) -> dict[str, Curve]:
        """In the order in which the members were trained."""
        members = sorted(self.ensemble.members.items(), key=lambda item: item[1].estimator.time_share)
        return {name: member.curve for name, member in members if member.curve}


def _best_attempt(trainer: Trainer, estimators: Estimators, trials: int, budget: Budget) -> _Attempt:
    validation = trainer.split("val")
    best: list[_Attempt] = []

    def attempt(estimators: Estimators) -> float:
        cuts = budget.cuts
        members = trainer.train(estimators, trainer.labels.of("train"), validation, budget)
        outputs = trainer.outputs(members, validation)
        ensemble = Ensemble.fit(trainer.objective, members, validation, outputs)
        loss = float(validation.losses(trainer.objective, ensemble.combine(outputs)).mean())
        if not best or loss < best[0].loss:
            best[:] = [_Attempt(ensemble, outputs, loss, budget.cuts > cuts)]
        return loss

    attempt(estimators)
    if trials:
        with budget.interruptible():
            run_search(estimators, trials, attempt, budget)
    return best[0]


def _refit(trainer: Trainer, best: _Attempt, growth: float, budget: Budget) -> Ensemble | None:
    """Train on every label for as many passes as did best before; None if that could not be finished."""
    before, cuts = len(trainer.labels.of("train")), budget.cuts
    if budget.must_stop():
        return None
    estimators = {
        name: member.estimator.for_refit(member.curve or Curve(), before, growth)
        for name, member in best.ensemble.members.items()
    }
    with budget.interruptible():
        members = trainer.train(estimators, np.arange(len(trainer.examples)), None, budget)
    if budget.cuts > cuts:
        return None
    return best.ensemble.refitted(members)


def _deadline(budget: str | timedelta | None) -> float:
    return (
        math.inf
        if budget is None
        else time.monotonic() + Duration.parse(budget, "time budget").longest / SECOND
    )

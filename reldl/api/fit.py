"""`reldl.fit`."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from os import PathLike

import numpy as np
import torch

from reldl.api.baselines import fit_baselines
from reldl.api.database import Database
from reldl.api.fitted import Fitted, Record
from reldl.api.fitted_ranking import FittedRanking
from reldl.api.model import Model
from reldl.features.inputs import Inputs
from reldl.inspection.explaining import importance_of
from reldl.inspection.monitoring.drift import profile
from reldl.inspection.monitoring.feeds import Feeds
from reldl.models.distributed import Workers
from reldl.models.fitting.checks import check_learnable, label_notes, settle_population
from reldl.models.fitting.identity import identity
from reldl.models.fitting.plan import Plan
from reldl.models.fitting.planning import settle_plans
from reldl.models.fitting.ranking import USUAL, RankingTrainer, check_rankable
from reldl.models.fitting.search import require_optuna
from reldl.models.fitting.search import search as run_search
from reldl.models.fitting.trainer import Outputs, Recipe, Trainer
from reldl.models.scoring.scorer import Scorer
from reldl.models.training.blend import fit_blend
from reldl.models.training.boosters import has_lightgbm, lightgbm_calls
from reldl.models.training.budget import Budget, Curve
from reldl.models.training.checkpoints import Checkpoint
from reldl.models.training.devices import choose_device
from reldl.models.training.loop import batch_size
from reldl.models.training.trees import Trees
from reldl.nn.config import CONVS, GNN
from reldl.plans.reading import read_plans
from reldl.task.audit.report import report
from reldl.task.audit.review import review
from reldl.task.labels import Task
from reldl.task.labels.budget import within_budget
from reldl.task.labels.clocks import has_time
from reldl.task.labels.labelling import label
from reldl.task.labels.task import task_on
from reldl.utils.errors import unknown
from reldl.utils.times import NEVER, SECOND, Duration
from reldl.utils.validation import check_count

_FEW_LABELS = 20_000
"""Up to so many, the two sevenths that are held out are missed, and a second training is cheap."""


def fit(
    db: Database,
    task: Task | str,
    *,
    model: str | GNN | Trees = "auto",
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
            a `GNN` or a `Trees`.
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
    deadline, ranking = _deadline(time_budget), isinstance(task, Task) and task.kind == "ranking"
    recipe = _recipe(model, *(USUAL if ranking else (GNN(), Trees())))
    if ranking:
        check_rankable(recipe, workers)
    # The workers may have GPUs though this machine has none.
    where = choose_device("auto" if workers and device == "cuda" else device)
    task = task_on(db, task)
    check_count("seed", seed)
    check_count("search", search)
    if search:
        require_optuna()
    if recipe.trees:
        lightgbm_calls()  # If it is missing, say so before any work.
    options = {"search": search, "refit": refit, "workers": workers, "ranking": ranking}
    planned = read_plans(plans, recipe.network, options)
    on_gpus = device == "cuda" or where.type == "cuda"
    team = None if workers is None else Workers.available(workers, on_gpus)
    budget, saved = Budget(int(seed), progress, deadline), Checkpoint(checkpoint)

    source = task.snapshot(db)
    labels = label(task, source)
    check_learnable(task, source, labels)
    decided = review(source, task, labels)
    settle_plans(planned, db, task, labels, decided, recipe.network, budget.seed)
    inputs = Inputs(task, decided.apply(source.schema), source.timezone, decided.outcomes)
    snapshot = inputs.snapshot(db)
    notes = settle_population(inputs, snapshot, labels) + label_notes(task, snapshot, labels)
    labels = within_budget(labels, source.array_cache.memory_limit, budget.seed)
    if not ranking and not has_lightgbm():
        notes.append(
            "LightGBM could not load, so aggregates were ranked by correlation, and no baseline has trees."
        )
    if labels.whole:
        notes.append(f"The fit used a random {len(labels.rows):,} of the {len(labels.whole.rows):,} labels.")
    inputs.fit_edges(snapshot, labels)
    inputs.note_storage(snapshot, labels)
    summarised = not ranking and bool(recipe.trees or (recipe.network and recipe.network.aggregates))
    trainer = (RankingTrainer if ranking else Trainer)(
        inputs, db, labels, summarised, budget.seed, where, team, saved, planned
    )
    saved.begin(lambda: identity(trainer, recipe))

    if refit is None:
        refit = task.column is not None and not has_time(source) and len(labels.rows) <= _FEW_LABELS
        refit &= not any("refit" in plan.excludes for plan in planned)
    growth = len(labels.rows) / len(labels.of("train"))
    # A refit takes more rounds over more labels, and is of use only if it finishes.
    with budget.share(1 / (1 + growth**1.5) if refit else 1):
        best = _best_attempt(trainer, recipe, search, budget)
        predictions = {"val": trainer.held_out(best.scorer, "val", best.outputs)}
        if len(labels.of("test")):
            predictions["test"] = trainer.held_out(best.scorer, "test")
    scorer, learnt = best.scorer, labels.of("val")
    if best.cut_short:
        cause = "an interrupt" if budget.interrupted else "`time_budget`"
        notes.append(f"Training was cut short by {cause}. More time may give a better model.")
    if refit and (refitted := _refit(trainer, best, growth, budget)):
        scorer, learnt = refitted, np.arange(len(labels.rows))
    elif refit:
        notes.append("The refit was cut short, so this model has learnt from the training labels only.")

    checked = labels.of("val")
    last = int(labels.cutoffs[learnt].max())
    reached = trainer.tables(scorer)
    sample = snapshot, labels.rows[checked], labels.cutoffs[checked]
    record = Record(
        kind=labels.kind,
        classes=labels.classes,
        seed=budget.seed,
        learnt_until=None if last == NEVER else task.horizon.after(last),
        notes=notes,
        curves=best.curves,
        importance=[] if ranking else importance_of(trainer.summaries, scorer, *sample),
        audit=report(source, decided, task, labels.whole or labels, reached).rows(),
        refitted=scorer is not best.scorer,
    )
    until = task.trained_until(labels)
    read = reached.union(task.query.tables(snapshot.frames) if task.query else ())
    if task.column is not None and not trainer.point_in_time.schema.links:
        read = set()  # A row that is scored by its own columns misses no earlier ones.
    fitted = (FittedRanking if ranking else Fitted)(
        trainer.summaries,
        scorer,
        record,
        None if ranking else fit_baselines(trainer, snapshot, until, budget.seed),
        Feeds.fit(task, snapshot, read, until),
        profile(snapshot, reached, until, trainer.summaries.unit),
        holdouts={},
    )
    for split, predicted in predictions.items():
        fitted.holdouts[split] = fitted.beside_baselines(snapshot, labels, labels.of(split), predicted)
    saved.end()
    return Model(fitted)


@dataclass(frozen=True)
class _Attempt:
    recipe: Recipe
    scorer: Scorer
    curves: dict[str, Curve]
    outputs: Outputs
    """On the validation labels."""
    loss: float
    cut_short: bool


def _best_attempt(trainer: Trainer, recipe: Recipe, trials: int, budget: Budget) -> _Attempt:
    validation = trainer.split("val")
    best: list[_Attempt] = []

    def attempt(recipe: Recipe) -> float:
        cuts = budget.cuts
        parts, curves = trainer.train(recipe, trainer.labels.of("train"), validation, budget)
        outputs = trainer.outputs(parts, "val")
        blend = fit_blend(trainer.objective, validation, *outputs)
        loss = float(validation.losses(trainer.objective, blend(*outputs)).mean())
        if not best or loss < best[0].loss:
            scorer = Scorer(trainer.objective, parts, blend)
            best[:] = [_Attempt(recipe, scorer, curves, outputs, loss, budget.cuts > cuts)]
        return loss

    attempt(recipe)
    if trials:
        with budget.interruptible():
            run_search(recipe, trials, attempt, budget)
    return best[0]


def _refit(trainer: Trainer, best: _Attempt, growth: float, budget: Budget) -> Scorer | None:
    """Train on every label for as many passes as did best before; None if that could not be finished."""
    before, cuts = len(trainer.labels.of("train")), budget.cuts
    network, trees = best.recipe.network, best.recipe.trees
    if budget.must_stop():
        return None
    if network and "network" in best.curves:
        steps = math.ceil(best.curves["network"].best_step * growth)
        network = replace(network, batch_size=batch_size(network, before), max_steps=steps)
    else:
        network = None
    trees = trees and replace(trees, max_rounds=math.ceil(best.curves["trees"].best_step * growth**0.5))
    with budget.interruptible():
        parts, _ = trainer.train(Recipe(network, trees), np.arange(len(trainer.examples)), None, budget)
    if budget.cuts > cuts:
        return None
    # The offsets made up for what had changed since training; now that has been learnt.
    return Scorer(trainer.objective, parts, replace(best.scorer.blend, offsets=[0.0]))


def _recipe(model: str | GNN | Trees, network: GNN, trees: Trees) -> Recipe:
    if isinstance(model, GNN | Trees):
        return Recipe(model, None) if isinstance(model, GNN) else Recipe(None, model)
    named = {"auto": Recipe(network, trees), "trees": Recipe(None, trees)}
    named |= {conv: Recipe(replace(network, conv=conv), None) for conv in CONVS}
    if not isinstance(model, str) or model not in named:
        raise unknown("model", model, named)
    return named[model]


def _deadline(budget: str | timedelta | None) -> float:
    return (
        math.inf
        if budget is None
        else time.monotonic() + Duration.parse(budget, "time budget").longest / SECOND
    )

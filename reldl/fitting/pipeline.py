"""`reldl.fit`."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from os import PathLike

import numpy as np
import torch

from reldl.audit.report import report
from reldl.audit.review import review
from reldl.database import Database
from reldl.distributed import Workers
from reldl.errors import check_count, unknown
from reldl.explaining import importance_of
from reldl.fitted import Fitted, Record
from reldl.fitting.baselines import fit_baselines
from reldl.fitting.checks import check_learnable, label_notes, settle_population
from reldl.fitting.identity import identity
from reldl.fitting.planning import settle_plans
from reldl.fitting.ranking import USUAL, RankingStudy, check_rankable
from reldl.fitting.search import require_optuna
from reldl.fitting.search import search as run_search
from reldl.fitting.study import Outputs, Recipe, Study
from reldl.inputs import Inputs
from reldl.labels import Task
from reldl.labels.budget import within_budget
from reldl.labels.clocks import has_time
from reldl.labels.labelling import label
from reldl.labels.task import task_on
from reldl.model import Model
from reldl.monitoring.drift import profile
from reldl.monitoring.feeds import Feeds
from reldl.nn.config import CONVS, GNN
from reldl.plans.plan import Plan
from reldl.plans.reading import read_plans
from reldl.ranking.fitted import FittedRanking
from reldl.scoring.scorer import Scorer
from reldl.times import NEVER, SECOND, Duration
from reldl.training.blend import fit_blend
from reldl.training.boosters import has_lightgbm, lightgbm_calls
from reldl.training.checkpoints import Checkpoint
from reldl.training.control import Control, Curve
from reldl.training.devices import choose_device
from reldl.training.loop import batch_size
from reldl.training.trees import Trees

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
    control, saved = Control(int(seed), progress, deadline), Checkpoint(checkpoint)

    source = task.snapshot(db)
    labels = label(task, source)
    check_learnable(task, source, labels)
    decided = review(source, task, labels)
    settle_plans(planned, db, task, labels, decided, recipe.network, control.seed)
    inputs = Inputs(task, decided.apply(source.schema), source.timezone, decided.outcomes)
    snapshot = inputs.snapshot(db)
    notes = settle_population(inputs, snapshot, labels) + label_notes(task, snapshot, labels)
    labels = within_budget(labels, source.shelf.memory_limit, control.seed)
    if not ranking and not has_lightgbm():
        notes.append(
            "LightGBM could not load, so aggregates were ranked by correlation, and no baseline has trees."
        )
    if labels.whole:
        notes.append(f"The fit used a random {len(labels.rows):,} of the {len(labels.whole.rows):,} labels.")
    inputs.fit_edges(snapshot, labels)
    inputs.note_storage(snapshot, labels)
    summarised = not ranking and bool(recipe.trees or (recipe.network and recipe.network.aggregates))
    study = (RankingStudy if ranking else Study)(
        inputs, db, labels, summarised, control.seed, where, team, saved, planned
    )
    saved.begin(lambda: identity(study, recipe))

    if refit is None:
        refit = task.column is not None and not has_time(source) and len(labels.rows) <= _FEW_LABELS
        refit &= not any("refit" in plan.excludes for plan in planned)
    growth = len(labels.rows) / len(labels.of("train"))
    # A refit takes more rounds over more labels, and is of use only if it finishes.
    with control.share(1 / (1 + growth**1.5) if refit else 1):
        best = _best_attempt(study, recipe, search, control)
        predictions = {"val": study.held_out(best.scorer, "val", best.outputs)}
        if len(labels.of("test")):
            predictions["test"] = study.held_out(best.scorer, "test")
    scorer, learnt = best.scorer, labels.of("val")
    if best.cut_short:
        cause = "an interrupt" if control.interrupted else "`time_budget`"
        notes.append(f"Training was cut short by {cause}. More time may give a better model.")
    if refit and (refitted := _refit(study, best, growth, control)):
        scorer, learnt = refitted, np.arange(len(labels.rows))
    elif refit:
        notes.append("The refit was cut short, so this model has learnt from the training labels only.")

    checked = labels.of("val")
    last = int(labels.cutoffs[learnt].max())
    reached = study.tables(scorer)
    sample = snapshot, labels.rows[checked], labels.cutoffs[checked]
    record = Record(
        kind=labels.kind,
        classes=labels.classes,
        seed=control.seed,
        learnt_until=None if last == NEVER else task.horizon.after(last),
        notes=notes,
        curves=best.curves,
        importance=[] if ranking else importance_of(study.summaries, scorer, *sample),
        audit=report(source, decided, task, labels.whole or labels, reached).rows(),
        refitted=scorer is not best.scorer,
    )
    until = task.trained_until(labels)
    read = reached.union(task.query.tables(snapshot.frames) if task.query else ())
    if task.column is not None and not study.revealed.schema.links:
        read = set()  # A row that is scored by its own columns misses no earlier ones.
    fitted = (FittedRanking if ranking else Fitted)(
        study.summaries,
        scorer,
        record,
        None if ranking else fit_baselines(study, snapshot, until, control.seed),
        Feeds.fit(task, snapshot, read, until),
        profile(snapshot, reached, until, study.summaries.unit),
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


def _best_attempt(study: Study, recipe: Recipe, trials: int, control: Control) -> _Attempt:
    validation = study.split("val")
    best: list[_Attempt] = []

    def attempt(recipe: Recipe) -> float:
        cuts = control.cuts
        parts, curves = study.train(recipe, study.labels.of("train"), validation, control)
        outputs = study.outputs(parts, "val")
        blend = fit_blend(study.objective, validation, *outputs)
        loss = float(validation.losses(study.objective, blend(*outputs)).mean())
        if not best or loss < best[0].loss:
            scorer = Scorer(study.objective, parts, blend)
            best[:] = [_Attempt(recipe, scorer, curves, outputs, loss, control.cuts > cuts)]
        return loss

    attempt(recipe)
    if trials:
        with control.interruptible():
            run_search(recipe, trials, attempt, control)
    return best[0]


def _refit(study: Study, best: _Attempt, growth: float, control: Control) -> Scorer | None:
    """Train on every label for as many passes as did best before; None if that could not be finished."""
    before, cuts = len(study.labels.of("train")), control.cuts
    network, trees = best.recipe.network, best.recipe.trees
    if control.must_stop():
        return None
    if network and "network" in best.curves:
        steps = math.ceil(best.curves["network"].best_step * growth)
        network = replace(network, batch_size=batch_size(network, before), max_steps=steps)
    else:
        network = None
    trees = trees and replace(trees, max_rounds=math.ceil(best.curves["trees"].best_step * growth**0.5))
    with control.interruptible():
        parts, _ = study.train(Recipe(network, trees), np.arange(len(study.examples)), None, control)
    if control.cuts > cuts:
        return None
    # The offsets made up for what had changed since training; now that has been learnt.
    return Scorer(study.objective, parts, replace(best.scorer.blend, offsets=[0.0]))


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

"""`reldl.fit`: from a database and a task to a model, step by step."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from os import PathLike

import torch

from reldl.api.baselines import fit_baselines
from reldl.api.database import Database
from reldl.api.fit_options import FitOptions, read_options
from reldl.api.fitted import Fitted
from reldl.api.known_subjects import subject_notes
from reldl.api.model import Model
from reldl.api.predictors.base import Predictor
from reldl.api.predictors.entities import EntityPredictor
from reldl.api.predictors.rankings import RankingPredictor
from reldl.api.record import Record
from reldl.api.request import Request
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.inspection.monitoring.drift import profile
from reldl.inspection.monitoring.feeds import Feeds
from reldl.inspection.monitoring.watched import watched_columns
from reldl.models.estimators.base import Estimator
from reldl.models.estimators.gnn import networks_among
from reldl.models.fitting.attempts import Training, train_ensemble
from reldl.models.fitting.checks import check_learnable, label_notes, population_notes
from reldl.models.fitting.identity import identity
from reldl.models.fitting.plan import Plan
from reldl.models.fitting.planning import settle_plans
from reldl.models.fitting.ranking import RankingTrainer
from reldl.models.fitting.trainer import EntityTrainer, Trainer
from reldl.models.training.boosters import has_lightgbm
from reldl.models.training.tensor_files import reldl_version
from reldl.models.training.trees import Trees
from reldl.nn.config import GNN
from reldl.task.audit.hindsight import check_entities_are_picked_in_time
from reldl.task.audit.report import report
from reldl.task.audit.review import Review, review
from reldl.task.audit.withheld import withheld
from reldl.task.labelers.filters import with_own_population
from reldl.task.labels.budget import within_budget
from reldl.task.labels.clocks import has_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import label
from reldl.task.labels.past import are_scored
from reldl.task.labels.spec import TaskSpec
from reldl.task.task import Task, task_on
from reldl.utils.times import NEVER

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
    """Train a model on the task's training labels, until the validation loss stops falling.

    Ctrl-C during training ends it early and returns the best model so far.

    Args:
        db: What `connect` returned. It is not changed.
        task: What to predict. The name of a column stands for `Task.from_column`.
        model: "auto" (a network and trees together), "trees", a layer name ("sage", "rgcn", "hgt"), a `GNN`,
            a `Trees` or a registered estimator. A list of these gives an ensemble, whose members are weighted
            on the validation labels.
        plans: Ways to train, from `reldl.plans`, as objects or as names such as "edge_dropping".
        seed: The same seed, data and machine give the same model, unless time runs out.
        time_budget: How long the whole call may take, such as "5min". Training gets what is left
            after reading, labelling and computing the features.
        device: "cpu", "cuda", or "auto" for a GPU where there is one.
        search: How many other settings to try on the validation labels.
        refit: Finally train again on all labels. `evaluate` still reports the model before that.
            By default it is done only for `Task.from_column` without time, with up to 20,000 labels.
        checkpoint: A folder to save the work in. Called again in the same way, a killed fit resumes.
        workers: How many Ray workers train the network, each on a core or a GPU. By default, this process.
        progress: Whether to show progress bars; by default, in terminals and notebooks.

    Returns:
        The fitted model, with its metrics on the held-out labels.

    Examples:
        >>> trees = reldl.fit(db, task, model="trees")
        >>> trees.predict(db).columns
        ['customer_id', 'cutoff', 'prediction']

        An ensemble reports each of its members beside the baselines:

        >>> both = reldl.fit(db, task, model=["trees", reldl.Trees(leaves=2)])
        >>> list(both.evaluate().others)
        ['trees', 'trees_2', 'constant', 'previous_label', 'entity_trees']
    """
    started = time.monotonic()
    # Options are checked before any row is read, which locating the task may do.
    options = read_options(
        started,
        ranking=isinstance(task, Task) and task.target is not None,
        model=model,
        plans=plans,
        seed=seed,
        time_budget=time_budget,
        device=device,
        search=search,
        refit=refit,
        checkpoint=checkpoint,
        workers=workers,
        progress=progress,
    )
    spec = task_on(db, task)
    audited = _label_and_audit(db, spec, options)
    notes = subject_notes(fit, db, spec, audited.labels, options.budget)
    trainer = _prepare_examples(db, audited, options)
    notes += _notes_on_examples(audited, trainer)

    options.checkpoint.begin(lambda: identity(trainer, options.estimators))
    will_refit = _will_refit(audited, trainer.labels, options)
    training = train_ensemble(trainer, options.estimators, options.trials, will_refit, options.budget)

    fitted = _assemble(audited, trainer, training, notes, options.budget.seed)
    options.checkpoint.end()
    return Model(fitted)


@dataclass(frozen=True)
class _AuditedTask:
    """A task with all of its labels, and what the audit decided that a model may read."""

    task: TaskSpec
    source: Snapshot
    """The database as it was declared, with the columns that the audit left out."""
    labels: Labels
    audit: Review


def _label_and_audit(db: Database, task: TaskSpec, options: FitOptions) -> _AuditedTask:
    """Compute the labels at every cutoff, and find the columns that give them away or that a plan leaves out."""
    source = task.snapshot(db)
    labels = label(task, source)
    check_learnable(task, source, labels)
    audit = review(source, task, labels)
    check_entities_are_picked_in_time(audit, source, task, labels)
    networks = networks_among(options.estimators)
    audit = settle_plans(options.plans, db, task, labels, audit, networks, options.budget.seed)
    task = with_own_population(task, source, labels, audit.left_out, audit.outcomes)
    return _AuditedTask(task, source, labels, audit)


def _prepare_examples(db: Database, audited: _AuditedTask, options: FitOptions) -> Trainer:
    """Fit the feature pipeline, select its features, and compute them for as many labels as the memory allows."""
    seed = options.budget.seed
    labels = within_budget(audited.labels, audited.source.array_cache.memory_limit, seed)
    pipeline = FeaturePipeline.after_audit(audited.source, audited.audit, audited.task)
    pipeline = pipeline.fit(pipeline.snapshot(db), labels)
    needs_features = any(estimator.reads_features for estimator in options.estimators.values())
    trainer_type = EntityTrainer if audited.task.target is None else RankingTrainer
    # The trainer selects the features, so from here on the pipeline to use is `trainer.pipeline`.
    return trainer_type(
        pipeline,
        db,
        labels,
        needs_features=needs_features,
        seed=seed,
        device=options.device,
        workers=options.workers,
        checkpoint=options.checkpoint,
        plans=options.plans,
    )


def _notes_on_examples(audited: _AuditedTask, trainer: Trainer) -> list[str]:
    notes = population_notes(trainer.pipeline, trainer.snapshot, audited.labels)
    notes += label_notes(audited.task, trainer.snapshot, audited.labels)
    if column := trainer.pipeline.earlier_labels:
        notes.append(
            f"Each row sees the {column!r} of earlier rows, since even the newest have theirs. If it takes time "
            "to be known, these metrics are too good: give that time as the task's `horizon=`."
        )
    if audited.task.target is None and not has_lightgbm():
        notes.append(
            "LightGBM could not load, so aggregates were ranked by correlation, and no baseline has trees."
        )
    if trainer.labels.whole:
        notes.append(
            f"The fit used a random {len(trainer.labels.rows):,} of the {len(audited.labels.rows):,} labels."
        )
    return notes


def _will_refit(audited: _AuditedTask, labels: Labels, options: FitOptions) -> bool:
    if options.refit is not None:
        return options.refit
    if any("refit" in plan.excludes for plan in options.plans):
        return False
    return (
        audited.task.column is not None and not has_time(audited.source) and len(labels.rows) <= _FEW_LABELS
    )


def _assemble(
    audited: _AuditedTask, trainer: Trainer, training: Training, notes: list[str], seed: int
) -> Fitted:
    """Put the ensemble together with all that evaluating, explaining and monitoring it will need."""
    task = audited.task
    labels = trainer.labels
    snapshot = trainer.snapshot
    until = task.trained_until(labels)
    tables = trainer.tables(training.ensemble)
    predictor = _predictor(trainer, training, until, seed)

    validation = Request(snapshot, labels.rows, labels.cutoffs).take(labels.of("val"))
    last_cutoff = int((labels.cutoffs if training.refitted else validation.cutoffs).max())
    record = Record(
        kind=labels.kind,
        classes=labels.classes,
        seed=seed,
        learnt_until=None if last_cutoff == NEVER else task.horizon.after(last_cutoff),
        notes=notes + training.notes,
        curves=training.curves,
        importance=predictor.measure_importance(validation),
        audit=report(audited.source, audited.audit, task, audited.labels, tables).rows(),
        withheld=withheld(audited.audit, audited.source, task, tables),
        refitted=training.refitted,
        fitted_at=datetime.now(UTC).isoformat(),
        fitted_by=reldl_version(),
    )
    is_scored = are_scored(task, snapshot, labels)
    holdouts = {}
    for split, predictions in training.predictions.items():
        indices = labels.of(split)
        holdouts[split] = predictor.holdout(snapshot, labels, indices, predictions).marked(is_scored[indices])
    tests = task.inputs_end(labels.cutoffs[labels.of(list(holdouts)[-1])])
    columns = watched_columns(trainer.pipeline, record.importance)
    feeds = Feeds.fit(task, snapshot, _tables_to_watch(trainer, tables), until, tests, columns)
    return Fitted(predictor, record, holdouts, feeds, profile(snapshot, tables, until, trainer.pipeline.unit))


def _predictor(trainer: Trainer, training: Training, until: int, seed: int) -> Predictor:
    pipeline = trainer.pipeline
    if isinstance(trainer, RankingTrainer):
        return RankingPredictor(pipeline, training.ensemble, trainer.spec, pipeline.task.k)
    baselines = fit_baselines(trainer, until, seed)
    labels = trainer.labels
    return EntityPredictor(pipeline, training.ensemble, labels.task_kind, labels.classes, baselines)


def _tables_to_watch(trainer: Trainer, read_by_model: set[str]) -> set[str]:
    """Those whose silence would make the scores wrong."""
    task = trainer.pipeline.task
    if task.column is not None and not trainer.point_in_time.schema.links:
        return set()  # A row that is scored by its own columns misses no earlier ones.
    queries = [query for query in (task.query, task.population) if query]
    read_by_sql = [table for query in queries for table in query.tables(trainer.snapshot.frames)]
    return read_by_model.union(read_by_sql, [task.entity])

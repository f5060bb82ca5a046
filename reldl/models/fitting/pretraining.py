"""`reldl.pretrain`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import islice

import numpy as np
import polars as pl
import torch

from reldl.data.reader import Reader
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import Feature, candidates
from reldl.features.aggregates.paths import Anchor, Path
from reldl.features.blocks.aggregates import ExactAggregates
from reldl.features.pipeline import FeaturePipeline
from reldl.models.fitting.selection import select_features
from reldl.models.pretraining.coming import coming_links
from reldl.models.pretraining.encoder import Pretrained
from reldl.models.pretraining.moments import active_moments, own_moments
from reldl.models.pretraining.pretexts import Unlabelled, UnlabelledLoss, objectives_for
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.scoring.frozen_encoder import FrozenEncoder
from reldl.models.training.budget import Budget
from reldl.models.training.checkpoints import CheckpointFile
from reldl.models.training.devices import choose_device, repeatable
from reldl.models.training.examples import Examples
from reldl.models.training.hooks import TrainingData
from reldl.models.training.loop import train_network
from reldl.nn.config import GNN
from reldl.task.audit.review import review
from reldl.task.labelers.given import NoLabels
from reldl.task.labels.clocks import has_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import label, span_of
from reldl.task.labels.spec import TaskSpec
from reldl.task.task import Task, task_on
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import DAY, NEVER, Duration, to_instant
from reldl.utils.validation import check_count

_SAMPLE = 8192
_MOST_HELD_OUT = 2048
_FEWEST = 20
_DEFAULT_UNIT = 30 * DAY
_SHARE_OF_AGGREGATES = 0.75
"""The rest of a network's places are left to the features that a task chooses."""


def pretrain(
    db: Reader,
    entity: str | Task,
    *,
    until: datetime | date | str | None = None,
    horizon: str | timedelta | None = None,
    objectives: str | Sequence[str] | None = None,
    model: GNN | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    progress: bool | None = None,
) -> Pretrained:
    """Train a network without labels, on the rows from before `until`. Ctrl-C ends it early.

    Args:
        db: What `connect` returned.
        entity: The table whose rows it will encode. A task stands for its entity, keeps the columns that give
            its label away out of the encoder, and gives the defaults for `until` and `horizon`.
        until: No fit that uses the encoder may validate before this. By default, a task's first validation cutoff.
        horizon: How far "links" looks ahead, and the scale of ages. By default the task's, or "30d".
        objectives: Any of "links", "cells", "contrast" and "subsets". By default "links", or else "cells".
        model: A `GNN`, whose `max_steps` bounds the time.
        seed: The same seed, data and machine give the same encoder.
        device: "cpu", "cuda", or "auto" for a GPU where there is one.
        progress: Whether to show a progress bar; by default, in terminals and notebooks.

    Returns:
        A `Pretrained` encoder, to pass to `fit` in `plans.FineTune` or `plans.Frozen`.

    Examples:
        >>> encoder = reldl.pretrain(db, task, model=reldl.GNN(max_steps=10))
        >>> encoder.objectives
        ['links']
        >>> model = reldl.fit(db, task, model="trees", plans=[reldl.plans.Frozen(encoder)])
    """
    config = model or GNN()
    torch_device = choose_device(device)
    if not isinstance(config, GNN) or config.own or config.across:
        raise Error(
            "`model` must be a GNN of named parts, without `across`: an encoder holds no code or labels."
        )
    seed = check_count("seed", seed)
    pipeline, end = _unfitted_pipeline(db, entity, until, horizon)
    task = pipeline.task
    snapshot = pipeline.snapshot(db)
    names = objectives_for(objectives, pipeline.point_in_time_schema, task.entity, not task.per_row)

    rows, cutoffs = _moments(pipeline, snapshot, end, seed)
    pipeline = pipeline.fit_edges(snapshot, int(task.inputs_end(cutoffs).max()), rows)
    targets = np.zeros((len(rows), 0), np.float32)
    if "links" in names:
        later = pipeline.transform(snapshot, rows, cutoffs + pipeline.unit)
        targets = coming_links(later.point_in_time, task.entity, later.seeds, pipeline.unit)
    if count := int(config.aggregates * _SHARE_OF_AGGREGATES):
        pipeline = pipeline.with_features(
            _features(pipeline, snapshot, rows, cutoffs, targets, end, seed)[:count]
        )
    inputs = pipeline.transform(snapshot, rows, cutoffs)

    outputs = max(targets.shape[1], 1)
    context = NetworkContext(
        inputs.point_in_time.schema, task.entity, outputs, pipeline.unit, seed, torch_device
    )
    with repeatable(seed, torch_device):
        gnn = FittedGNN.untrained(context, config, inputs.point_in_time, end, inputs.features[:_SAMPLE])
        learner = Unlabelled(gnn, names)
    examples = gnn.prepared(Examples(inputs.seeds, inputs.features, targets, np.ones(len(rows))))
    # An entity's windows overlap, so whole entities are held out.
    is_held_out = np.isin(rows, np.random.default_rng(seed).permutation(np.unique(rows))[::10])
    validation = examples[is_held_out].at_most(_MOST_HELD_OUT, seed)
    training_data = TrainingData(UnlabelledLoss(), examples[~is_held_out], validation, 0)
    loader = gnn.loader(inputs.point_in_time)
    train_network(learner, loader, training_data, Budget(seed, progress), CheckpointFile())
    return Pretrained(
        FrozenEncoder(gnn, list(pipeline.features), foresees=bool(targets.shape[1])), end, names
    )


def _unfitted_pipeline(
    db: Reader, entity: str | Task, until: datetime | date | str | None, horizon: str | timedelta | None
) -> tuple[FeaturePipeline, int]:
    """How to read the database, for a task that has no labels, and where to stop."""
    named = task_on(db, entity if isinstance(entity, Task) else Task(None, entity=entity))
    source = named.snapshot(db)
    labels = label(named, source) if isinstance(entity, Task) else None
    given = None if until is None else to_instant(until, "time `until`")
    if given is not None and has_time(source):
        end = given
    elif labels and len(labels.of("val")):
        end = int(named.inputs_end(labels.cutoffs[labels.of("val")]).min())
    elif has_time(source):
        raise Error("Give `until`, a time no later than the first validation cutoff of the fits to come.")
    else:
        end = NEVER
    task = TaskSpec(
        entity=named.entity,
        labeler=named.labeler if named.column else NoLabels(named.per_row or not has_time(source)),
        horizon=Duration.parse(horizon, "horizon") if horizon else named.horizon,
    )
    if not task.per_row:
        end = min(end, span_of(named, source).complete)  # After that, no rows would pass for no activity.
    audit = review(source, named, labels)
    if any(audit.outcomes.values()):
        task = replace(task, horizon=named.horizon)  # It says how long they are held back.
    pipeline = FeaturePipeline.after_audit(source, audit, task)
    return replace(pipeline, unit=task.horizon.longest or _DEFAULT_UNIT), end


def _moments(pipeline: FeaturePipeline, snapshot: Snapshot, until: int, seed: int) -> tuple[Array, Array]:
    """The rows and cutoffs to learn from."""
    entity = pipeline.task.entity
    if pipeline.task.per_row:
        rows, cutoffs = own_moments(snapshot, entity, until, seed)
    else:
        rows, cutoffs = active_moments(pipeline.point_in_time(snapshot), entity, until, pipeline.unit, seed)
    if len(np.unique(rows)) < _FEWEST:
        raise Error(
            f"Fewer than {_FEWEST} rows of {entity!r} exist a horizon before `until`. Give a later `until`, "
            "or a shorter `horizon`."
        )
    return rows, cutoffs


def _features(
    pipeline: FeaturePipeline,
    snapshot: Snapshot,
    rows: Array,
    cutoffs: Array,
    targets: Array,
    until: int,
    seed: int,
) -> list[Feature]:
    """The aggregates that tell most of the targets, or else the nearest. The network has the row's own cells."""
    entity = pipeline.task.entity
    features: Iterable[Feature]
    if targets.shape[1]:
        labels = _as_labels(rows[:_SAMPLE], cutoffs[:_SAMPLE], targets[:_SAMPLE])
        weights = np.ones(len(labels.rows))
        blocks = [ExactAggregates()]
        features = select_features(
            pipeline, snapshot, labels, weights, seed, until=until, blocks=blocks
        ).features
    else:
        features = islice(candidates(pipeline.point_in_time(snapshot), entity, until), _SAMPLE)
    own_cell = Path(Anchor(entity)), "value"
    return [feature for feature in features if (feature.path, feature.statistic) != own_cell]


def _as_labels(rows: Array, cutoffs: Array, targets: Array) -> Labels:
    """Each example's label lists the targets in which it is above the middle."""
    indices = np.where(targets > 0, np.arange(targets.shape[1]), -1)
    values = pl.Series(indices).arr.to_list().list.filter(pl.element() >= 0)
    return Labels("multilabel", rows, cutoffs, values, pl.repeat("train", len(rows), eager=True), None)

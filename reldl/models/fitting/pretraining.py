"""`reldl.pretrain`."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from itertools import islice
from typing import cast

import numpy as np
import polars as pl
import torch

from reldl.data.reader import Reader
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import Feature, candidates
from reldl.features.aggregates.paths import Anchor, Path
from reldl.features.inputs import Inputs
from reldl.models.fitting.selection import choose
from reldl.models.pretraining.coming import coming_links
from reldl.models.pretraining.encoder import Pretrained
from reldl.models.pretraining.moments import active_moments, own_moments
from reldl.models.pretraining.pretexts import Unlabelled, UnlabelledLoss, objectives_for
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.scoring.frozen_encoder import FrozenEncoder
from reldl.models.scoring.summaries import Summaries
from reldl.models.training.budget import Budget
from reldl.models.training.checkpoints import CheckpointFile
from reldl.models.training.devices import choose_device, repeatable
from reldl.models.training.examples import Examples
from reldl.models.training.loop import TrainingData, train_network
from reldl.nn.config import GNN
from reldl.nn.network import Network
from reldl.task.audit.review import review
from reldl.task.labels import Task
from reldl.task.labels.clocks import has_time
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import label, span_of
from reldl.task.labels.task import task_on
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import DAY, NEVER, to_instant
from reldl.utils.validation import check_count

_SAMPLE = 8192
_FEWEST = 20
_SHARE_OF_AGGREGATES = 0.75
"""The rest of a network's places are left to the summaries that a task chooses."""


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
    """
    config, where = model or GNN(), choose_device(device)
    if not isinstance(config, GNN) or config.own or config.across:
        raise Error(
            "`model` must be a GNN of named parts, without `across`: an encoder holds no code or labels."
        )
    check_count("seed", seed)
    seed = int(seed)
    inputs, end = _inputs(db, entity, until, horizon)
    task, snapshot = inputs.task, inputs.snapshot(db)
    unit = task.horizon.longest or 30 * DAY
    names = objectives_for(objectives, inputs.point_in_time_schema, task.entity, not task.per_row)
    rows, cutoffs = (
        own_moments(snapshot, task.entity, end, seed)
        if task.per_row
        else active_moments(inputs.point_in_time(snapshot), task.entity, end, unit, seed)
    )
    if len(np.unique(rows)) < _FEWEST:
        raise Error(
            f"Fewer than {_FEWEST} rows of {task.entity!r} exist a horizon before `until`. Give a later `until`, "
            "or a shorter `horizon`."
        )
    inputs.fit_edges(snapshot, _as_labels(rows, cutoffs, np.zeros((len(rows), 1))))
    point_in_time, targets = inputs.point_in_time(snapshot), np.zeros((len(rows), 0), np.float32)
    if "links" in names:
        targets = coming_links(point_in_time, task.entity, inputs.seeds(snapshot, rows, cutoffs + unit), unit)
    summaries = Summaries(inputs, unit, [])
    if count := int(config.aggregates * _SHARE_OF_AGGREGATES):
        summaries.features = _features(summaries, snapshot, rows, cutoffs, targets, end, seed)[:count]
    seeds = inputs.seeds(snapshot, rows, cutoffs)
    examples = Examples(seeds, summaries(snapshot, rows, cutoffs), targets, np.ones(len(rows)))
    # An entity's windows overlap, so whole entities are held out.
    held_out = np.isin(rows, np.random.default_rng(seed).permutation(np.unique(rows))[::10])
    frame = NetworkContext(point_in_time.schema, task.entity, max(targets.shape[1], 1), unit, seed, where)
    with repeatable(seed, where):
        gnn = FittedGNN.untrained(frame, config, point_in_time, end, examples.summaries[:_SAMPLE])
        learner = cast(Network, Unlabelled(gnn, names))
    examples = gnn.prepared(examples)
    training_data = TrainingData(
        UnlabelledLoss(), examples[~held_out], examples[held_out].at_most(2048, seed), 0
    )
    train_network(learner, gnn.loader(point_in_time), training_data, Budget(seed, progress), CheckpointFile())
    return Pretrained(FrozenEncoder(gnn, summaries.features, foresees=bool(targets.shape[1])), end, names)


def _inputs(
    db: Reader, entity: str | Task, until: datetime | date | str | None, horizon: str | timedelta | None
) -> tuple[Inputs, int]:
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
    task = Task(None, entity=named.entity, horizon=horizon or (str(named.horizon) if named.horizon else None))
    task.per_row, task.column = named.per_row or not has_time(source), named.column
    if not task.per_row:
        end = min(end, span_of(named, source).complete)  # After that, no rows would pass for no activity.
    decided = review(source, named, labels)
    if any(decided.outcomes.values()):
        task.horizon = named.horizon  # It says how long they are held back.
    return Inputs(task, decided.apply(source.schema), source.timezone, decided.outcomes), end


def _features(
    empty: Summaries, snapshot: Snapshot, rows: Array, cutoffs: Array, targets: Array, until: int, seed: int
) -> list[Feature]:
    """The summaries that tell most of the targets, or else the nearest. The network has the row's own cells."""
    inputs, sample = empty.inputs, np.arange(min(len(rows), _SAMPLE))
    if targets.shape[1]:
        labels = _as_labels(rows[sample], cutoffs[sample], targets[sample])
        found = choose(empty, snapshot, labels, sample, np.ones(len(sample)), until, seed).features
    else:
        found = list(islice(candidates(inputs.point_in_time(snapshot), inputs.task.entity, until), _SAMPLE))
    return [x for x in found if (x.path, x.statistic) != (Path(Anchor(inputs.task.entity)), "value")]


def _as_labels(rows: Array, cutoffs: Array, targets: Array) -> Labels:
    """Each example's label lists the targets in which it is above the middle."""
    places = np.where(targets > 0, np.arange(targets.shape[1]), -1)
    values = pl.Series(places).arr.to_list().list.filter(pl.element() >= 0)
    return Labels("multilabel", rows, cutoffs, values, pl.repeat("train", len(rows), eager=True), None)

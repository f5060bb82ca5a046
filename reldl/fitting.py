"""From a database and a task to a model."""

import numpy as np
import torch

from reldl.audit.report import report
from reldl.audit.review import review
from reldl.database import Database
from reldl.errors import Error, unknown
from reldl.evaluation.evaluation import Holdout
from reldl.inputs import Inputs
from reldl.labels import Task
from reldl.labels.examples import Labels
from reldl.labels.labelling import label, span_of
from reldl.labels.past import labels_everyone
from reldl.model import Model, Record
from reldl.nn.config import CONVS, GNN
from reldl.scorer import Scorer
from reldl.snapshot.snapshot import Snapshot
from reldl.times import DAY, NEVER, midnight, show
from reldl.training.devices import choose_device, repeatable
from reldl.training.loop import Examples, train
from reldl.training.objectives import OBJECTIVES


def fit(
    db: Database,
    task: Task,
    *,
    model: str | GNN = "auto",
    seed: int = 0,
    device: str | torch.device = "auto",
    progress: bool | None = None,
) -> Model:
    """Train on the task's training labels until the validation loss stops falling.

    Args:
        db: What `connect` returned. It is not changed.
        task: What to predict.
        model: "auto", a layer name ("sage", "rgcn", "hgt"), or a `GNN`.
        seed: The same seed, data and machine give the same model.
        device: "cpu", "cuda", or "auto" for a GPU where there is one.
        progress: Whether to show a progress bar; by default, in terminals and notebooks.
    """
    config, where = _config(model), choose_device(device)
    if not isinstance(task, Task):
        raise Error(
            f"Expected a task, not a {type(task).__name__}. Make one with reldl.Task(sql, entity=...)."
        )
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise Error(f"`seed` is {seed!r}. Give a whole number of 0 or more.")
    source = task.snapshot(db)
    labels = label(task, source)
    _check_learnable(task, source, labels)
    decided = review(source, task, labels)
    inputs = Inputs(task, decided.apply(source.schema), source.timezone, decided.outcomes)
    snapshot = inputs.snapshot(db)
    notes = _settle_population(inputs, snapshot, labels)

    training, validation = labels.of("train"), labels.of("val")
    weights = (
        np.ones(len(labels.rows))
        if labels.weights is None
        else labels.weights / labels.weights[training].mean()
    )
    examples = Examples(inputs.seeds(snapshot, labels.rows, labels.cutoffs), labels.targets, weights)
    objective = OBJECTIVES[labels.kind].fit(labels.targets[training], weights[training], task.metric)
    revealed, cutoffs = inputs.revealed(snapshot), task.inputs_end(labels.cutoffs[training])
    encodings = Scorer.fit_encodings(revealed, task.entity, config, int(cutoffs.max()))
    unit = task.horizon.longest or max(int(np.ptp(cutoffs)) // 50, DAY)
    with repeatable(int(seed), where):
        scorer = Scorer(revealed.schema, task.entity, config, encodings, objective, unit, int(seed), where)
        loader = scorer.loader(revealed)
        history = train(
            scorer.network,
            loader,
            objective,
            examples[training],
            examples[validation],
            config,
            int(seed),
            progress,
        )

    holdouts = {
        split: Holdout(
            labels.cutoffs[x], labels.targets[x], scorer.predict(revealed, examples.seeds[x]), weights[x]
        )
        for split in ("val", "test")
        if len(x := labels.of(split))
    }
    last = int(labels.cutoffs[validation].max())
    record = Record(
        kind=labels.kind,
        classes=labels.classes,
        learnt_until=None if last == NEVER else task.horizon.after(last),
        notes=notes,
        history=history,
        audit=report(source, decided, task, labels, encodings).rows(),
    )
    return Model(inputs, scorer, record, holdouts)


def _config(model: str | GNN) -> GNN:
    if isinstance(model, GNN):
        return model
    if model not in ("auto", *CONVS):
        raise unknown("model", model, ["auto", *CONVS])
    return GNN() if model == "auto" else GNN(conv=model)


def _check_learnable(task: Task, snapshot: Snapshot, labels: Labels) -> None:
    for split in ("train", "val"):
        places = labels.of(split)
        if not len(places):
            fix = "Label more rows."
            if task.cutoffs:
                end = show(midnight(span_of(task, snapshot).end))
                fix = (
                    f"The data ends on {end}: choose cutoffs at least the horizon ({task.horizon}) before "
                    "that, at which the SQL returns rows."
                )
            raise Error(f"There are no {split} labels. {fix}")
        if labels.weights is not None and not labels.weights[places].any():
            raise Error(f"Every {split} label has the weight 0. Give some of them a positive weight.")
    training = labels.of("train")
    if not np.ptp(labels.targets[training].astype(float), axis=0).any():
        only = labels.values.gather(training[:1]).to_list()[0]
        raise Error(
            f"All {len(training):,} training labels are {only!r}. With only one class or value there is "
            "nothing to learn. Check the label's condition in the SQL, or change the horizon."
        )


def _settle_population(inputs: Inputs, snapshot: Snapshot, labels: Labels) -> list[str]:
    """Decide whom `predict` scores by default, and return a note if the labels cover fewer."""
    task = inputs.task
    if task.per_row:
        return []
    if task.query and not task.population and labels_everyone(task, task.query, snapshot, labels):
        inputs.sql_population = True
    elif not labels_everyone(task, task.population, snapshot, labels):
        whom = "the whole population" if task.population else "every entity that exists"
        return [f"These metrics cover only entities with an outcome, while predict() scores {whom}."]
    return []

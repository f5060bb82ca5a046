"""What must hold before training starts."""

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.task.kinds.regression import WIDEST_RATIO
from reldl.task.labels.clocks import has_time, own_cutoffs
from reldl.task.labels.duplicates import duplicates_note
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import span_of
from reldl.task.labels.past import labels_everyone, populations
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import NEVER, midnight, show

_MOST_UNLABELLED = 0.05
"""The share of the rows that may lack a label without a note."""
_HEAVIEST = 1e290
"""So that the weights have a sum."""


def check_learnable(task: TaskSpec, snapshot: Snapshot, labels: Labels) -> None:
    """Refuse labels from which no model could be trained and validated."""
    for split in ("train", "val"):
        indices = labels.of(split)
        if not len(indices):
            raise Error(f"There are no {split} labels. {_how_to_get_labels(task, snapshot)}")
        if labels.weights is not None and not labels.weights[indices].any():
            raise Error(f"Every {split} label has the weight 0. Give some of them a positive weight.")
    training = labels.of("train")
    if not labels.task_kind.can_learn_from(labels.targets[training]):
        only = labels.values.gather(training[:1]).to_list()[0]
        fix = "the label's condition in the SQL, or change the horizon" if task.query else "the labels"
        raise Error(
            f"All {len(training):,} training labels are {only!r}. With only one class or value there is "
            f"nothing to learn. Check {fix}."
        )
    labels.task_kind.check_targets(labels.targets, training)
    if labels.weights is not None:
        _check_weights(labels, labels.weights)


def _how_to_get_labels(task: TaskSpec, snapshot: Snapshot) -> str:
    if not task.cutoffs:
        return "Label more rows."
    end = show(midnight(span_of(task, snapshot).end))
    return (
        f"The data ends on {end}: choose cutoffs at least the horizon ({task.horizon}) before that, at which "
        "the SQL returns rows."
    )


def _check_weights(labels: Labels, weights: Array) -> None:
    """Training takes the weights of every split in units of the training labels' mean."""
    heaviest = float(weights.max())
    if heaviest > _HEAVIEST:
        raise Error(
            f"A weight is {heaviest:g}, and the most is {_HEAVIEST:g}. Divide them all by one number."
        )
    usual = float(weights[labels.of("train")].max())
    for split in ("val", "test"):
        largest = float(weights[labels.of(split)].max(initial=0))
        if largest and not 1 / WIDEST_RATIO <= largest / usual <= WIDEST_RATIO:
            raise Error(
                f"The largest {split} weight is {largest:g}, and the largest train weight {usual:g}. "
                "Give the weights of every split on one scale."
            )


def label_notes(task: TaskSpec, snapshot: Snapshot, labels: Labels) -> list[str]:
    """What the labeler has to say and, without time, a note if rows are duplicates of each other."""
    notes = list(task.labeler.notes(snapshot, task))
    if not has_time(snapshot) and (duplicates := duplicates_note(task, snapshot, labels)):
        notes.append(duplicates)
    return notes


def population_notes(pipeline: FeaturePipeline, snapshot: Snapshot, labels: Labels) -> list[str]:
    """A note if the labels cover fewer entities than `predict` scores by default."""
    task = pipeline.task
    if task.per_row:
        return _unlabelled_row_notes(task, snapshot, labels)
    if pipeline.sql_population or labels_everyone(task, task.population, snapshot, labels):
        return []
    whom = "the whole population" if task.population else "every entity that exists"
    return [f"These metrics cover only entities with an outcome, while predict() scores {whom}."]


def _unlabelled_row_notes(task: TaskSpec, snapshot: Snapshot, labels: Labels) -> list[str]:
    """A note if SQL with one label a row passes over many of the rows that `predict` scores."""
    if task.query is None:
        return []
    (rows,) = populations(task, task.population, snapshot, [NEVER])
    labelled = len(labels.rows)
    if has_time(snapshot):
        # Between the splits, labels are dropped on purpose.
        latest = labels.cutoffs[labels.of(labels.splits[-1])]
        times = own_cutoffs(snapshot, task.entity)[rows]
        rows = rows[(times >= latest[0]) & (times <= latest[-1])]
        labelled = len(latest)
    if labelled >= (1 - _MOST_UNLABELLED) * len(rows):
        return []
    return [
        f"These metrics cover only rows with an outcome, which are {labelled / len(rows):.0%} of those that "
        "predict() scores."
    ]

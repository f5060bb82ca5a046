"""Held-out metrics beside baselines."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from reldl.data.schema import Decision
from reldl.data.snapshot.cells import time_column
from reldl.inspection.evaluation.holdout import Holdout
from reldl.inspection.evaluation.intervals import bootstrap
from reldl.inspection.evaluation.view import Figures, evaluation_view, withheld_notes
from reldl.task.kinds import task_kind
from reldl.task.kinds.plots import Plot
from reldl.task.kinds.thresholds import SortedScores
from reldl.utils.errors import Error, unknown
from reldl.utils.processes import check_process
from reldl.utils.times import NEVER, show
from reldl.utils.validation import check_count
from reldl.utils.views.view import View
from reldl.utils.views.wording import aligned

BASELINES = {
    "constant": "a constant",
    "previous_label": "the entity's previous label",
    "entity_trees": "trees on the entity's table alone",
    "popularity": "the most popular items",
    "own_history": "the entity's most frequent items",
}
"""What a note calls each baseline, by its name in `Evaluation.others` and in model files."""

_MOST_CUTOFFS = 100
_MOST_PERIODS = 12
_FEWEST_LABELS_IN_A_PERIOD = 10


class Evaluation(Mapping[str, float]):
    """What `Model.evaluate` returns: metrics by name, such as `evaluation["auroc"]`.

    A metric that the labels leave undefined is NaN.

    Attributes:
        kind: The kind of task.
        split: "val", "test", or "scored" for stored scores.
        count: How many labels there are.
        k: For a ranking, how many of its items the metrics judge; otherwise None.
        metric: The task's metric, or else the first of its kind. Baselines are judged by it.
        others: The same metrics for the model's members and the baselines, on the same labels.
        notes: What to know before trusting the figures, such as that a baseline wins.
        withheld: What the model was not shown, in case it came from the future. Each has its `reading`, its
            `evidence`, and the `declaration` that restores it, for `connect(schema=...)`.

    Examples:
        >>> evaluation = model.evaluate()
        >>> evaluation.split, evaluation.metric
        ('test', 'auroc')
        >>> evaluation["auroc"] > evaluation.others["constant"]["auroc"]
        True
    """

    def __init__(
        self,
        kind: str,
        split: str,
        holdout: Holdout,
        notes: Sequence[str] = (),
        metric: str | None = None,
        segments: pl.Series | None = None,
        withheld: Sequence[Decision] = (),
    ) -> None:
        self._task_kind = task_kind(kind)
        self._holdout = holdout
        self._segments = segments
        self.kind = kind
        self.split = split
        self.count = len(holdout.labels)
        self.k = holdout.predictions["model"].shape[1] if self._task_kind.has_target else None
        self.metric = metric or self._task_kind.metrics[0]
        self.others = {
            name: self._task_kind.measure(holdout.labels, predictions, holdout.weights)
            for name, predictions in holdout.predictions.items()
        }
        self._metrics = self.others.pop("model")
        self.notes = [*self._baseline_notes(), *notes]
        self.withheld = list(withheld)

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Each metric's 95% interval, from resampling the entities. It is the same every time.

        Returns:
            The low and the high end, by metric.

        Examples:
            >>> low, high = model.evaluate().intervals["auroc"]
            >>> low < high
            True
        """
        return bootstrap(self._task_kind, self._holdout)

    def top(self, k: int) -> dict[str, float]:
        """What acting on the highest scores of a binary task would achieve.

        Args:
            k: How many of the highest scores, among all the labels, to act on.

        Returns:
            Their `precision`, their `recall`, and their `lift` over a random choice.

        Examples:
            >>> list(model.evaluate().top(20))
            ['precision', 'recall', 'lift']
        """
        k = check_count("k", k, least=1)
        if not self._task_kind.is_yes_or_no or k > self.count:
            raise Error(
                f"`top` needs a binary task and a `k` from 1 to {self.count:,}, not {self.kind} and {k!r}."
            )
        sorted_scores = SortedScores(self._holdout.labels, self._holdout.predictions["model"])
        return sorted_scores.counts(np.ones(self.count)).top(k / self.count)

    def by_cutoff(self) -> pl.DataFrame:
        """The metrics at each cutoff. Many or thin cutoffs are grouped into periods, named by their first.

        Returns:
            A frame with `cutoff`, `count` and each metric.

        Examples:
            >>> model.evaluate().by_cutoff().columns[:3]
            ['cutoff', 'count', 'auroc']
        """
        check_process()
        cutoffs = self._holdout.cutoffs
        starts = np.unique(cutoffs)
        if len(starts) > _MOST_CUTOFFS or 2 * len(starts) > len(cutoffs):
            period_count = np.clip(len(cutoffs) // _FEWEST_LABELS_IN_A_PERIOD, 1, _MOST_PERIODS)
            starts = np.unique(np.sort(cutoffs)[np.arange(period_count) * len(cutoffs) // period_count])
        periods = np.searchsorted(starts, cutoffs, "right") - 1
        return self._metrics_by(time_column("cutoff", starts[periods]))

    def by_segment(self) -> pl.DataFrame:
        """The metrics for each value of the column that `evaluate` was given as `by`.

        Returns:
            A frame with that column, `count` and each metric.

        Examples:
            >>> model.evaluate(db=db, by="region").by_segment().columns[:3]
            ['region', 'count', 'auroc']
        """
        if self._segments is None:
            raise Error('This evaluation has no segments. Ask for model.evaluate(db=db, by="column").')
        check_process()
        return self._metrics_by(self._segments)

    def curves(self) -> dict[str, pl.DataFrame]:
        """Points to plot.

        Returns:
            Frames whose first column is x and whose second is y. Classes have "roc", "precision_recall" and
            "calibration", regression has "predicted_vs_actual", and a ranking has "hits".

        Examples:
            >>> model.evaluate().curves()["roc"].columns
            ['false_positive_rate', 'true_positive_rate', 'threshold']
        """
        return {name: plot.points for name, plot in self._plots().items()}

    def to_dict(self) -> dict[str, Any]:
        """Everything but the curves, as plain values.

        Returns:
            The attributes, `metrics`, `intervals`, and the rows of `by_cutoff` and of any `by_segment`.

        Examples:
            >>> list(model.evaluate().to_dict())[:8]
            ['kind', 'split', 'count', 'metric', 'metrics', 'intervals', 'others', 'by_cutoff']
        """
        plain: dict[str, Any] = {
            "kind": self.kind,
            "split": self.split,
            "count": self.count,
            "metric": self.metric,
        }
        if self.k:
            plain["k"] = self.k
        plain["metrics"] = dict(self)
        plain["intervals"] = self.intervals
        plain["others"] = self.others
        plain["by_cutoff"] = self.by_cutoff().to_dicts()
        if self._segments is not None:
            plain["by_segment"] = self.by_segment().to_dicts()
        plain["notes"] = self.notes
        plain["withheld"] = [decision.to_dict() for decision in self.withheld]
        return plain

    def __getitem__(self, metric: str) -> float:
        if metric not in self._metrics:
            raise KeyError(str(unknown("metric", metric, self._metrics)))
        return self._metrics[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        rows: list[Sequence[object]] = [["", "model", "95% interval", *self.others]]
        for name, value in self.items():
            interval = " to ".join(map(_cell, self.intervals[name]))
            rows.append([name, value, interval, *(other[name] for other in self.others.values())])
        lines = [note.text() for note in withheld_notes(self.withheld)]
        lines += [self._heading(), *_table(rows)]
        if self._segments is not None:
            segments = self.by_segment()
            lines += ["", *_table([segments.columns, *segments.rows()])]
        return "\n".join(lines + self.notes)

    def _repr_html_(self) -> str:
        view = view_of_evaluation(self)
        return View(view.title, [*withheld_notes(self.withheld), *view.blocks])._repr_html_()

    def _figures(self) -> Figures:
        return Figures(
            split=self.split,
            count=self.count,
            k=self.k,
            metric=self.metric,
            metrics=self._metrics,
            intervals=self.intervals,
            others=self.others,
            notes=self.notes,
            plots=list(self._plots().values()),
            by_cutoff=self.by_cutoff(),
            by_segment=None if self._segments is None else self.by_segment(),
        )

    def _heading(self) -> str:
        heading = f"{self.count:,} {self.split} labels"
        cutoffs = self._holdout.cutoffs
        ends = dict.fromkeys(show(end) for end in (cutoffs.min(), cutoffs.max()) if end != NEVER)
        if ends:
            heading += f" at {' to '.join(ends)}"
        if self.k:
            heading += f", top {self.k}"
        return heading

    def _plots(self) -> dict[str, Plot]:
        check_process()
        holdout = self._holdout
        return self._task_kind.plots(holdout.labels, holdout.predictions["model"], holdout.weights)

    def _metrics_by(self, values: pl.Series) -> pl.DataFrame:
        """One row for each distinct value, of which every label has one."""
        groups = values.to_frame("value").with_row_index().group_by("value").agg("index")
        groups = groups.sort("value", nulls_last=True)
        rows = []
        for indices in groups["index"]:
            group = self._holdout[indices.to_numpy()]
            metrics = self._task_kind.measure(group.labels, group.predictions["model"], group.weights)
            rows.append({"count": len(indices), **metrics})
        name = f"segment_{values.name}" if values.name in rows[0] else values.name
        return pl.DataFrame(rows).insert_column(0, groups["value"].alias(name))

    def _baseline_notes(self) -> Iterator[str]:
        """One for each baseline that does as well as the model."""
        ours = self[self.metric]
        sign = -1 if self.metric in self._task_kind.lower_is_better else 1
        for name, description in BASELINES.items():
            if name not in self.others:
                continue
            theirs = self.others[name][self.metric]
            if sign * theirs >= sign * ours:
                yield (
                    f"A baseline {'ties' if theirs == ours else 'wins'}: with {description}, "
                    f"{self.metric} is {_cell(theirs)}, against the model's {_cell(ours)}."
                )


def view_of_evaluation(evaluation: Evaluation) -> View:
    """What a notebook and the report show, after what was withheld."""
    return evaluation_view(evaluation._figures())


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4f}"
    return "(missing)" if value is None else str(value)


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [list(map(_cell, row)) for row in rows]
    return aligned(cells, right=range(1, len(cells[0])))

"""Held-out metrics beside baselines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from reldl.data.schema import Decision
from reldl.data.snapshot.cells import time_column
from reldl.inspection.evaluation.holdout import Holdout
from reldl.inspection.evaluation.intervals import bootstrap
from reldl.inspection.evaluation.periods import period_effect, periods_of, within_periods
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


class Evaluation(Mapping[str, float]):
    """What `Model.evaluate` returns: metrics by name, such as `evaluation["auroc"]`.

    They cover the labels of the entities that `predict` would have scored. A metric that the labels leave
    undefined is NaN.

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
        self._whole = holdout
        self._all_segments = segments
        self._given_notes = list(notes)
        self.withheld = list(withheld)
        holdout = self._holdout = holdout.scored
        if segments is not None and holdout is not self._whole:
            segments = segments.filter(pl.Series(self._whole.is_scored))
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
        self.notes = [*self._baseline_notes(), *self._period_notes(), *self._unscored_notes(), *notes]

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

    @cached_property
    def within_periods(self) -> dict[str, float]:
        """Each metric's mean over the rows of `by_cutoff`. It gives no credit for telling periods apart.

        Returns:
            The metrics by name.

        Examples:
            >>> list(model.evaluate().within_periods) == list(model.evaluate())
            True
        """
        return within_periods(self._task_kind, self._holdout)

    @cached_property
    def overall(self) -> "Evaluation":
        """The evaluation of all labels, with those of entities that did not yet exist at their cutoff.

        Returns:
            The one to compare with published figures, which count every label.

        Examples:
            >>> model.evaluate().overall.count >= model.evaluate().count
            True
        """
        if self._holdout is self._whole:
            return self
        whole = replace(self._whole, is_scored=None)
        return Evaluation(
            self.kind, self.split, whole, self._given_notes, self.metric, self._all_segments, self.withheld
        )

    @cached_property
    def unscored(self) -> "Evaluation | None":
        """The evaluation of the labels that are left out because their entities did not yet exist.

        Returns:
            None if no label is left out.

        Examples:
            >>> model.evaluate().unscored is None
            True
        """
        if self._whole.is_scored is None or self._holdout is self._whole:
            return None
        rest = self._whole[~self._whole.is_scored]
        return Evaluation(self.kind, self.split, rest, metric=self.metric)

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
        return self._metrics_by(time_column("cutoff", periods_of(self._holdout.cutoffs)))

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
        plain["within_periods"] = self.within_periods
        if self.unscored is not None:
            plain["unscored"] = {"count": self.unscored.count, "metrics": dict(self.unscored)}
            plain["overall"] = {"count": self.overall.count, "metrics": dict(self.overall)}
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

    def _period_notes(self) -> Iterator[str]:
        effect = period_effect(self._task_kind, self._holdout, self.metric)
        if effect is None:
            return
        yield (
            f"The {self.metric} of {_cell(self[self.metric])} comes {'only' if effect.is_all else 'mostly'} from "
            f"telling periods apart: with the scores shuffled within each period, it is {_cell(effect.shuffled)}. "
            f"Within a period, {self._within_a_period()}."
        )

    def _within_a_period(self) -> str:
        """An error alone does not show that it is no better than a constant's, as `r2` does."""
        names = [name for name in self if name in (self.metric, "r2")]
        return " and ".join(f"{name} is {_cell(self.within_periods[name])}" for name in names)

    def _unscored_notes(self) -> Iterator[str]:
        if self._whole.is_scored is None:
            return
        if self.unscored is None:
            yield "No labelled entity existed at its cutoff, so predict() scores none of them unless it is named."
            return
        yield (
            f"These metrics cover whom predict() scores. They leave out {self.unscored.count:,} of "
            f"{self.overall.count:,} labels, whose entities did not yet exist at the cutoff: {self.metric} is "
            f"{_cell(self.unscored[self.metric])} for those, and {_cell(self.overall[self.metric])} over all."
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

"""Held-out metrics beside baselines."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import time_column
from reldl.inspection.evaluation.curves import curves
from reldl.inspection.evaluation.holdout import Holdout
from reldl.inspection.evaluation.intervals import bootstrap
from reldl.task.labels.kinds import METRICS
from reldl.task.metrics import LOWER_IS_BETTER, measure
from reldl.task.metrics.ranking import Ranking
from reldl.utils.errors import Error, unknown
from reldl.utils.processes import check_process
from reldl.utils.times import NEVER, show
from reldl.utils.validation import check_count
from reldl.utils.views.wording import aligned

BASELINES = {
    "constant": "a constant",
    "previous_label": "the entity's previous label",
    "entity_trees": "trees on the entity's table alone",
    "popularity": "the most popular items",
    "own_history": "the entity's most frequent items",
}

_MOST_CUTOFFS, _PERIODS, _FEWEST_LABELS = 100, 12, 10


class Evaluation(Mapping[str, float]):
    """Metrics by name, such as `evaluation["auroc"]`. One that the labels leave undefined is NaN.

    Attributes:
        kind: The kind of task.
        split: "val", "test", or "scored" for stored scores.
        count: How many labels there are.
        k: For a ranking, how many of its items the metrics judge; otherwise None.
        metric: The task's metric, or else the first of its kind. Baselines are judged by it.
        others: The same metrics for the model's parts and the baselines, on the same labels.
        notes: What to know before trusting the figures, such as that a baseline wins.
    """

    def __init__(
        self,
        kind: str,
        split: str,
        holdout: Holdout,
        notes: Sequence[str] = (),
        metric: str | None = None,
        segments: pl.Series | None = None,
    ) -> None:
        self._holdout, self._segments = holdout, segments
        self.kind, self.split, self.count = kind, split, len(holdout.labels)
        self.k = holdout.predictions["model"].shape[1] if kind == "ranking" else None
        self.metric = metric or METRICS[kind][0]
        self.others = {
            name: measure(kind, holdout.labels, x, holdout.weights) for name, x in holdout.predictions.items()
        }
        self._metrics = self.others.pop("model")
        self.notes = [*self._defeats(), *notes]

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Each metric's 95% interval, from resampling the entities. It is the same every time."""
        return bootstrap(self.kind, self._holdout)

    def top(self, k: int) -> dict[str, float]:
        """The `precision`, `recall` and `lift` of acting on the `k` highest scores among all the labels."""
        k = check_count("k", k, least=1)
        if self.kind != "binary" or k > self.count:
            raise Error(
                f"`top` needs a binary task and a `k` from 1 to {self.count:,}, not {self.kind} and {k!r}."
            )
        ranking = Ranking(self._holdout.labels, self._holdout.predictions["model"])
        return ranking.weighed(np.ones(self.count)).top(k / self.count)

    def by_cutoff(self) -> pl.DataFrame:
        """`cutoff`, `count` and each metric. Many or thin cutoffs are grouped into periods, named by their first."""
        check_process()
        cutoffs = self._holdout.cutoffs
        starts = np.unique(cutoffs)
        if len(starts) > _MOST_CUTOFFS or 2 * len(starts) > len(cutoffs):
            periods = np.clip(len(cutoffs) // _FEWEST_LABELS, 1, _PERIODS)
            starts = np.unique(np.sort(cutoffs)[np.arange(periods) * len(cutoffs) // periods])
        return self._by(time_column("cutoff", starts[np.searchsorted(starts, cutoffs, "right") - 1]))

    def by_segment(self) -> pl.DataFrame:
        """Each value of the column that `evaluate` was given as `by`, its `count` and each metric."""
        if self._segments is None:
            raise Error('This evaluation has no segments. Ask for model.evaluate(db=db, by="column").')
        check_process()
        return self._by(self._segments)

    def curves(self) -> dict[str, pl.DataFrame]:
        """Points to plot, x first: "roc", "precision_recall" and "calibration"; "predicted_vs_actual"; or "hits"."""
        check_process()
        return curves(self.kind, self._holdout)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the curves, as plain values."""
        about = {x: getattr(self, x) for x in ("kind", "split", "count", "metric", *["k"] * bool(self.k))}
        figures = {"metrics": dict(self), "intervals": self.intervals, "others": self.others}
        groups = {"by_cutoff": self.by_cutoff().to_dicts()}
        if self._segments is not None:
            groups["by_segment"] = self.by_segment().to_dicts()
        return {**about, **figures, **groups, "notes": self.notes}

    def __getitem__(self, metric: str) -> float:
        if metric not in self._metrics:
            raise KeyError(str(unknown("metric", metric, self._metrics)))
        return self._metrics[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        cutoffs = self._holdout.cutoffs
        ends = dict.fromkeys(show(x) for x in (cutoffs.min(), cutoffs.max()) if x != NEVER)
        lines = [f"{self.count:,} {self.split} labels{' at ' * bool(ends)}{' to '.join(ends)}"]
        lines[0] += f", top {self.k}" * bool(self.k)
        rows: list[Sequence[object]] = [["", "model", "95% interval", *self.others]]
        for name, value in self.items():
            interval = " to ".join(map(_cell, self.intervals[name]))
            rows.append([name, value, interval, *(other[name] for other in self.others.values())])
        lines += _aligned(rows)
        if self._segments is not None:
            segments = self.by_segment()
            lines += ["", *_aligned([segments.columns, *segments.rows()])]
        return "\n".join(lines + self.notes)

    def _repr_html_(self) -> str:
        from reldl.inspection.evaluation.view import evaluation_view

        return evaluation_view(self)._repr_html_()

    def _by(self, values: pl.Series) -> pl.DataFrame:
        groups = values.to_frame("value").with_row_index().group_by("value").agg("index")
        groups, rows = groups.sort("value", nulls_last=True), []
        for places in groups["index"]:
            part = self._holdout[places.to_numpy()]
            found = measure(self.kind, part.labels, part.predictions["model"], part.weights)
            rows.append({"count": len(places), **found})
        name = f"segment_{values.name}" if values.name in rows[0] else values.name
        return pl.DataFrame(rows).insert_column(0, groups["value"].alias(name))

    def _defeats(self) -> Iterator[str]:
        ours, sign = self[self.metric], -1 if self.metric in LOWER_IS_BETTER else 1
        for name in filter(self.others.__contains__, BASELINES):
            if sign * (theirs := self.others[name][self.metric]) >= sign * ours:
                yield (
                    f"A baseline {'ties' if theirs == ours else 'wins'}: with {BASELINES[name]}, "
                    f"{self.metric} is {_cell(theirs)}, against the model's {_cell(ours)}."
                )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4f}"
    return "(missing)" if value is None else str(value)


def _aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [list(map(_cell, row)) for row in rows]
    return aligned(cells, right=range(1, len(cells[0])))

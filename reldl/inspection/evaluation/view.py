"""The view of an evaluation."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import polars as pl

from reldl.utils.errors import Error
from reldl.utils.views.chart import Chart
from reldl.utils.views.grid import Grid
from reldl.utils.views.view import Beside, Folded, Note, View, ViewBlock
from reldl.utils.views.wording import MISSING, counted, written

if TYPE_CHECKING:
    from reldl.inspection.evaluation import Evaluation

_TITLES = {
    "roc": "ROC: true positive rate",
    "precision_recall": "Precision",
    "calibration": "Calibration: actual rate",
    "predicted_vs_actual": "Mean label",
    "hits": "Hit rate",
}
_MOST_SEGMENTS = 50
_PLOT_WIDTH = 290


def evaluation_view(evaluation: "Evaluation") -> View:
    others, metric = evaluation.others, evaluation.metric
    rows = [
        [name, value, _interval(*evaluation.intervals[name]), *(other[name] for other in others.values())]
        for name, value in evaluation.items()
    ]
    header = ["metric", "model", "95% interval", *map(_words, others)]
    blocks: list[ViewBlock] = [Note(note, stressed=True) for note in evaluation.notes]
    blocks.append(Grid("", header, rows, _figure, [list(evaluation).index(metric)]))
    cutoffs = evaluation.by_cutoff()
    plots = list(_plots(evaluation))
    if cutoffs.height > 1:
        points = cutoffs.select(pl.col("cutoff").dt.epoch("us"), metric).rows()
        plots.append(Chart(f"{metric} over time", "cutoff", {metric: points}, timed=True, width=_PLOT_WIDTH))
    blocks.append(Beside(plots))
    if cutoffs.height > 1:
        blocks.append(Folded("Every metric by cutoff", Grid("", cutoffs.columns, cutoffs.rows(), _figure)))
    with suppress(Error):
        segments = evaluation.by_segment()
        title = f"By {segments.columns[0]}"
        if segments.height > _MOST_SEGMENTS:
            title += f": the largest {_MOST_SEGMENTS} of {segments.height:,}"
            segments = segments.top_k(_MOST_SEGMENTS, by="count").sort("count", descending=True)
        blocks.append(Grid(title, segments.columns, segments.rows(), _figure))
    since = f", from {written(first)}" if (first := cutoffs["cutoff"][0]) else ""
    since += f", top {evaluation.k}" * bool(evaluation.k)
    return View(f"Metrics on {counted(evaluation.count, f'{evaluation.split} label')}{since}", blocks)


def _plots(evaluation: "Evaluation") -> Iterator[Chart]:
    for name, points in evaluation.curves().items():
        x, y = points.columns[:2]
        yield Chart(
            _TITLES[name],
            _words(x),
            {_words(y): points[x, y].rows()},
            percent=evaluation.kind != "regression",
            diagonal=name not in ("precision_recall", "hits"),
            width=_PLOT_WIDTH,
        )


def _interval(low: float, high: float) -> str:
    return MISSING if _figure(low) == MISSING else f"{_figure(low)} to {_figure(high)}"


def _figure(value: object) -> str:
    """With as many decimals as its neighbours, so that they can be compared at a glance."""
    return f"{value:z.4f}" if isinstance(value, float) and abs(value) < 1e3 else written(value)


def _words(name: str) -> str:
    return name.replace("_", " ")

"""The view of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from reldl.data.schema import Decision
from reldl.task.kinds.plots import Plot
from reldl.utils.views.chart import Chart
from reldl.utils.views.grid import Grid
from reldl.utils.views.view import Beside, Folded, Note, View, ViewBlock
from reldl.utils.views.wording import MISSING, counted, written

_MOST_SEGMENTS = 50
_PLOT_WIDTH = 290


@dataclass(frozen=True)
class Figures:
    """All that the view shows. The fields are what `Evaluation` gives under the same names."""

    split: str
    count: int
    k: int | None
    metric: str
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    others: dict[str, dict[str, float]]
    notes: list[str]
    plots: list[Plot]
    by_cutoff: pl.DataFrame
    by_segment: pl.DataFrame | None


def evaluation_view(figures: Figures) -> View:
    """The notes, the metrics beside the baselines', the plots, and the metrics of each group."""
    blocks: list[ViewBlock] = [Note(note, stressed=True) for note in figures.notes]
    blocks.append(_metrics_grid(figures))
    charts = [_chart(plot) for plot in figures.plots]
    by_cutoff = figures.by_cutoff
    if by_cutoff.height > 1:
        blocks.append(Beside([*charts, _chart_over_time(by_cutoff, figures.metric)]))
        blocks.append(
            Folded("Every metric by cutoff", Grid("", by_cutoff.columns, by_cutoff.rows(), _figure))
        )
    else:
        blocks.append(Beside(charts))
    if figures.by_segment is not None:
        blocks.append(_segments_grid(figures.by_segment))
    return View(_title(figures), blocks)


def withheld_notes(withheld: Sequence[Decision]) -> list[Note]:
    """One for each decision: what it withheld, on what evidence, and the declaration that restores it."""
    return [Note(f"Withheld: {decision}", stressed=True) for decision in withheld]


def _title(figures: Figures) -> str:
    title = f"Metrics on {counted(figures.count, f'{figures.split} label')}"
    first_cutoff = figures.by_cutoff["cutoff"][0]
    if first_cutoff:
        title += f", from {written(first_cutoff)}"
    if figures.k:
        title += f", top {figures.k}"
    return title


def _metrics_grid(figures: Figures) -> Grid:
    header = ["metric", "model", "95% interval", *map(_words, figures.others)]
    rows = []
    for name, value in figures.metrics.items():
        theirs = [metrics[name] for metrics in figures.others.values()]
        rows.append([name, value, _interval(*figures.intervals[name]), *theirs])
    headline = list(figures.metrics).index(figures.metric)
    return Grid("", header, rows, _figure, [headline])


def _segments_grid(segments: pl.DataFrame) -> Grid:
    title = f"By {segments.columns[0]}"
    if segments.height > _MOST_SEGMENTS:
        title += f": the largest {_MOST_SEGMENTS} of {segments.height:,}"
        segments = segments.top_k(_MOST_SEGMENTS, by="count").sort("count", descending=True)
    return Grid(title, segments.columns, segments.rows(), _figure)


def _chart(plot: Plot) -> Chart:
    across, up = plot.points.columns[:2]
    series = {_words(up): plot.points[across, up].rows()}
    return Chart(
        plot.title, _words(across), series, percent=plot.percent, diagonal=plot.diagonal, width=_PLOT_WIDTH
    )


def _chart_over_time(by_cutoff: pl.DataFrame, metric: str) -> Chart:
    points = by_cutoff.select(pl.col("cutoff").dt.epoch("us"), metric).rows()
    return Chart(f"{metric} over time", "cutoff", {metric: points}, timed=True, width=_PLOT_WIDTH)


def _interval(low: float, high: float) -> str:
    return MISSING if _figure(low) == MISSING else f"{_figure(low)} to {_figure(high)}"


def _figure(value: object) -> str:
    """With as many decimals as its neighbours, so that they can be compared at a glance."""
    return f"{value:z.4f}" if isinstance(value, float) and abs(value) < 1e3 else written(value)


def _words(name: str) -> str:
    return name.replace("_", " ")

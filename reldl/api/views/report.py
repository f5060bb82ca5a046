"""The report: one page that says what a model is, and what it is worth."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import polars as pl
from markupsafe import Markup

from reldl.api.views.databases import box_of, by_reason, left_out
from reldl.api.views.diagram import Diagram
from reldl.api.views.models import learning_curves
from reldl.api.views.tasks import definition
from reldl.data.schema import Schema
from reldl.inspection.evaluation.evaluation import Evaluation, view_of_evaluation
from reldl.inspection.evaluation.view import withheld_notes
from reldl.task.labels.spec import TaskSpec
from reldl.utils.files import saving
from reldl.utils.views.grid import Grid
from reldl.utils.views.view import STYLE, Beside, Folded, Note, View, ViewBlock
from reldl.utils.views.wording import counted, written

_PAGE = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ max-width: 1280px; margin: 0 auto; padding: 16px 24px 48px; }}
h1 {{ font-size: 26px; overflow-wrap: anywhere; }}
section {{ border-top: 1px solid #8886; margin-top: 20px; padding-top: 6px; }}
{style}
</style>
</head>
<body><main class="reldl"><h1>{title}</h1>{sections}</main></body>
</html>
""")
_MOST_IMPORTANT = 15


@dataclass(frozen=True)
class Report:
    """What the page shows, as `Model`'s methods of the same names give it."""

    task: TaskSpec
    kind: str
    schema: Schema
    evaluation: Evaluation
    importance: Mapping[str, pl.DataFrame]
    """By "table" and by "column". Empty for a model that measures none."""
    audit: pl.DataFrame
    history: pl.DataFrame


def write_report(report: Report, path: str | PathLike[str]) -> None:
    sections = []
    if report.evaluation.withheld:
        sections.append(View("Withheld", withheld_notes(report.evaluation.withheld)))
    sections += [View("Task", definition(report.task, report.kind)), view_of_evaluation(report.evaluation)]
    if report.importance:
        sections.append(View("Importance", _importance(report.importance)))
    sections += [
        View("Data", [Diagram([box_of(table, report.audit) for table in report.schema])]),
        View("Audit", _audit(report.audit)),
        View("Assumptions", _assumptions(report.audit)),
        View("Training", [learning_curves(report.history)]),
    ]
    body = Markup().join(section.html() for section in sections)
    page = _PAGE.format(title=f"Model of {report.task.entity}", style=STYLE, sections=body)
    with saving(path, "the report", _is_report) as draft:
        draft.write_text(page, "utf-8")


def _is_report(path: Path) -> bool:
    opening = str(_PAGE).partition("<title>")[0] + "<title>Model of "
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(opening)) == opening


def _importance(importance: Mapping[str, pl.DataFrame]) -> list[ViewBlock]:
    grids = []
    for by, whole in importance.items():
        top = whole.head(_MOST_IMPORTANT)
        title = f"By {by}"
        if top.height < whole.height:
            title += f": the first {top.height} of {whole.height:,}"
        grids.append(Grid(title, top.columns, top.rows(), _percent, bars=top["importance"].to_list()))
    return [Note("Each input's share of what moved the scores of the validation labels."), Beside(grids)]


def _percent(value: object) -> str:
    return f"{value:.1%}" if isinstance(value, float) and value >= 0 else written(value)


def _audit(audit: pl.DataFrame) -> list[ViewBlock]:
    summary = Note(f"The model reads {audit['used'].sum():,} of {counted(audit.height, 'column')}.")
    proven = by_reason("", audit.filter("used", assumed=False))
    folded = [Folded("Columns used without an assumption", grid) for grid in proven]
    return [summary, *left_out(audit), *folded]


def _assumptions(audit: pl.DataFrame) -> list[ViewBlock]:
    assumed = by_reason("", audit.filter("assumed"))
    doubt = (
        "The rows cannot prove these. If one of these columns is overwritten later, the metrics are too good: "
        "declare it under `ignore` or `known_at`, and fit again."
    )
    return [Note(doubt if assumed else "No column is used on an assumption."), *assumed]

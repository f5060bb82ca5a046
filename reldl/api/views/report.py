"""The report: one page that says what a model is, and what it is worth."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
from markupsafe import Markup

from reldl.api.views.databases import box_of, by_reason, left_out
from reldl.api.views.diagram import Diagram
from reldl.api.views.models import learning_curves
from reldl.api.views.tasks import definition
from reldl.inspection.evaluation.view import evaluation_view
from reldl.utils.errors import Error
from reldl.utils.files import saving
from reldl.utils.views.grid import Grid
from reldl.utils.views.view import STYLE, Beside, Folded, Note, View, ViewBlock
from reldl.utils.views.wording import counted, written

if TYPE_CHECKING:
    from reldl.api.model import Model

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


def write_report(model: "Model", path: str | PathLike[str]) -> None:
    audit = model.audit()
    sections = [
        View("Task", definition(model.task, model.kind)),
        evaluation_view(model.evaluate()),
        *_importance(model),
        View("Data", [Diagram([box_of(table, audit) for table in model.schema])]),
        View("Audit", _audit(audit)),
        View("Assumptions", _assumptions(audit)),
        View("Training", [learning_curves(model)]),
    ]
    page = _PAGE.format(
        title=f"Model of {model.task.entity}", style=STYLE, sections=Markup().join(x.html() for x in sections)
    )
    with saving(path, "the report", _is_report) as draft:
        draft.write_text(page, "utf-8")


def _is_report(path: Path) -> bool:
    opening = str(_PAGE).partition("<title>")[0] + "<title>Model of "
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(opening)) == opening


def _importance(model: "Model") -> list[View]:
    """No section for a ranking, or for a model with a member that has no attributions."""
    try:
        importances = {by: model.importance(by) for by in ("table", "column")}
    except Error:
        return []
    grids = []
    for by, whole in importances.items():
        top = whole.head(_MOST_IMPORTANT)
        title = f"By {by}" + f": the first {top.height} of {whole.height:,}" * (top.height < whole.height)
        grids.append(Grid(title, top.columns, top.rows(), _percent, bars=top["importance"].to_list()))
    note = Note("Each input's share of what moved the scores of the validation labels.")
    return [View("Importance", [note, Beside(grids)])]


def _percent(value: object) -> str:
    return f"{value:.1%}" if isinstance(value, float) and value >= 0 else written(value)


def _audit(audit: pl.DataFrame) -> list[ViewBlock]:
    return [
        Note(f"The model reads {audit['used'].sum():,} of {counted(audit.height, 'column')}."),
        *left_out(audit),
        *(
            Folded("Columns used without an assumption", x)
            for x in by_reason("", audit.filter("used", assumed=False))
        ),
    ]


def _assumptions(audit: pl.DataFrame) -> list[ViewBlock]:
    assumed = by_reason("", audit.filter("assumed"))
    doubt = (
        "The rows cannot prove these. If one of these columns is overwritten later, the metrics are too good: "
        "declare it under `ignore` or `known_at`, and fit again."
    )
    return [Note(doubt if assumed else "No column is used on an assumption."), *assumed]

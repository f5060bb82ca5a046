"""The view of a fitted model."""

import polars as pl

from reldl.api.views.tasks import definition
from reldl.task.labels.spec import TaskSpec
from reldl.utils.views.chart import Chart
from reldl.utils.views.view import Beside, Note, View


def model_view(task: TaskSpec, kind: str, notes: list[str], history: pl.DataFrame) -> View:
    facts = definition(task, kind)[0]
    warnings = [Note(note, stressed=True) for note in notes]
    return View(f"Model of {task.entity}", [facts, *warnings, learning_curves(history)])


def learning_curves(history: pl.DataFrame) -> Beside:
    """One chart for each member of the ensemble, with its lowest loss ringed."""
    if history.is_empty():
        return Beside([])
    charts = []
    for curve in history.partition_by("part"):
        member = curve["part"][0]
        points = curve["step", "val_loss"]
        lowest = points.drop_nans().bottom_k(1, by="val_loss")
        marks = {"best": lowest.row(0)} if lowest.height else {}
        charts.append(Chart(f"Validation loss of the {member}", "step", {member: points.rows()}, marks=marks))
    return Beside(charts)

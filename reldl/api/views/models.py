"""The view of a fitted model."""

from typing import TYPE_CHECKING

from reldl.api.views.tasks import definition
from reldl.utils.views.chart import Chart
from reldl.utils.views.view import Beside, Note, View

if TYPE_CHECKING:
    from reldl.api.model import Model


def model_view(model: "Model") -> View:
    facts, *_ = definition(model.task, model.kind)
    notes = [Note(note, stressed=True) for note in model.notes]
    return View(f"Model of {model.task.entity}", [facts, *notes, learning_curves(model)])


def learning_curves(model: "Model") -> Beside:
    """One chart for each part, with its lowest loss ringed."""
    charts, history = [], model.history
    for curve in history.partition_by("part") if history.height else ():
        part, points = curve["part"][0], curve["step", "val_loss"]
        best = dict(zip(["best"], points.drop_nans().bottom_k(1, by="val_loss").rows(), strict=False))
        charts.append(Chart(f"Validation loss of the {part}", "step", {part: points.rows()}, marks=best))
    return Beside(charts)

"""Views for notebooks and terminals, and the report. They need no scripts and no network."""

from typing import TYPE_CHECKING

from reldl.api.views.databases import database_view, declared_view
from reldl.api.views.label_rows import label_rows_view
from reldl.api.views.models import model_view
from reldl.api.views.report import write_report
from reldl.api.views.tasks import task_view
from reldl.task.labels import Task
from reldl.utils.errors import Error
from reldl.utils.times import NEVER, Moment, to_instant
from reldl.utils.views.view import View

if TYPE_CHECKING:
    from reldl.api.database import Database
    from reldl.api.model import Model

__all__ = [
    "View",
    "database_view",
    "declared_view",
    "model_html",
    "view_of",
    "write_report",
]


def view_of(db: "Database", task: Task | None, key: object, at: "Moment | None") -> View:
    """A task's labels; or, given a key, the rows behind its latest label up to `at`."""
    if not isinstance(task, Task):
        raise Error(
            f"Expected a task, not a {type(task).__name__}. Call db.show(task) or db.show(task, key)."
        )
    task = task.on(db)
    if key is not None:
        return label_rows_view(
            task, task.snapshot(db), key, NEVER if at is None else to_instant(at, "cutoff `at`")
        )
    if at is not None:
        raise Error("`at` picks one label of one entity, so it needs a key. Call db.show(task, key, at).")
    return task_view(task, task.snapshot(db))


def model_html(model: "Model") -> str:
    return model_view(model)._repr_html_()

"""Tasks: their SQL, cutoffs, splits and labels."""

from reldl.task.labels.task import Task

__all__ = ["Task"]

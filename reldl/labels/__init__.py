"""Tasks: their SQL, cutoffs, splits and labels."""

from reldl.labels.task import Task

__all__ = ["Task"]

"""From a database and a task to a model."""

from reldl.fitting.pipeline import fit

__all__ = ["fit"]

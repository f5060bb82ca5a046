"""From a database and a task to a model."""

from reldl.fitting.fit import fit

__all__ = ["fit"]

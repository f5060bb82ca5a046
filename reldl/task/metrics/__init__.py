"""How good predictions are."""

from reldl.task.metrics.scores import LOWER_IS_BETTER, measure, measurer

__all__ = ["LOWER_IS_BETTER", "measure", "measurer"]

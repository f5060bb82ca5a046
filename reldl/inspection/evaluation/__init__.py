"""What a model is worth on held-out labels."""

from reldl.inspection.evaluation.evaluation import Evaluation

__all__ = ["Evaluation"]

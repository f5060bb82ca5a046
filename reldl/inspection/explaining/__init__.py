"""Why a model scores as it does: for one entity, and over all of them."""

from reldl.inspection.explaining.entity import explain
from reldl.inspection.explaining.explanation import Explanation
from reldl.inspection.explaining.importance import importance_frame, importance_of

__all__ = ["Explanation", "explain", "importance_frame", "importance_of"]

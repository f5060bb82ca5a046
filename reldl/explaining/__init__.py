"""Why a model scores as it does: for one entity, and over all of them."""

from reldl.explaining.entity import explain
from reldl.explaining.explanation import Explanation
from reldl.explaining.importance import importance_frame, importance_of

__all__ = ["Explanation", "explain", "importance_frame", "importance_of"]

"""Why a model scores as it does: for one entity, and over all of them."""

from reldl.explaining.importance import importance_frame, importance_of

__all__ = ["Explanation", "explain", "importance_frame", "importance_of"]


class Explanation: ...


def explain(summaries, scorer, classes, snapshot, rows, cutoffs):
    raise NotImplementedError

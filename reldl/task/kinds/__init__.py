"""The kinds of task. Each is a `TaskKind` in a file of its own, and no other code knows their names."""

from reldl.task.kinds.base import TaskKind
from reldl.task.kinds.binary import Binary
from reldl.task.kinds.multiclass import Multiclass
from reldl.task.kinds.multilabel import Multilabel
from reldl.task.kinds.ranking import Ranking
from reldl.task.kinds.registry import TASK_KINDS, register_kind, task_kind
from reldl.task.kinds.regression import Regression

__all__ = ["TASK_KINDS", "TaskKind", "register_kind", "task_kind"]

# Labels that suit several kinds get the first, so 0 and 1 are binary, and other whole numbers are regression.
register_kind(Binary)
register_kind(Regression)
register_kind(Multiclass)
register_kind(Multilabel)
register_kind(Ranking)

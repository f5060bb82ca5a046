"""Ways to train, which combine: `fit(db, task, plans=[plans.EdgeDropping(), "mixup"])`."""

from reldl.plans.auxiliary import Auxiliary
from reldl.plans.columns import ColumnSelection
from reldl.plans.dropping import EdgeDropping, FeatureMasking, RowDropping
from reldl.plans.mixup import Mixup
from reldl.plans.pretrained import FineTune, Frozen
from reldl.plans.sampling import Balanced, Curriculum, Importance
from reldl.plans.teaching import Distillation, PseudoLabels

__all__ = [
    "Auxiliary",
    "Balanced",
    "ColumnSelection",
    "Curriculum",
    "Distillation",
    "EdgeDropping",
    "FeatureMasking",
    "FineTune",
    "Frozen",
    "Importance",
    "Mixup",
    "PseudoLabels",
    "RowDropping",
]

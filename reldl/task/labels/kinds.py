"""What kind of thing a label is."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.cells import as_items, as_text
from reldl.utils.errors import Error
from reldl.utils.magnitudes import middle_and_spread

METRICS = {
    "binary": ("auroc", "average_precision", "log_loss"),
    "regression": ("rmse", "mae", "r2"),
    "multiclass": ("accuracy", "macro_f1", "log_loss"),
    "multilabel": ("auroc", "micro_f1", "macro_f1", "log_loss"),
    "ranking": ("map", "recall", "ndcg"),
}
"""The metrics of each kind. The first is its default."""

_MOST_CLASSES = 1000
_LARGEST = 1e100
_LEAST_SPREAD = 1e-100
"""Between the two, sums of squared errors neither overflow nor vanish."""
WIDEST_RATIO = 1e12
"""Losses are in float32, where the square of a far greater ratio overflows."""


def read_labels(
    labels: pl.Series, kind: str | None, metric: str | None, column: str | None = None
) -> tuple[str, pl.Series]:
    """The labels' kind, inferred unless it is given, and the labels in that kind's type. Any `column` held them."""
    if kind == "ranking":
        if labels.dtype not in (pl.List, pl.Array) and len(labels):
            raise Error(
                f"The label holds {labels.dtype} values, where a ranking task needs lists of its target's "
                "keys. Gather each entity's with list(...) and GROUP BY."
            )
        return kind, labels
    if labels.dtype.is_decimal() or labels.dtype == pl.Null:
        labels = labels.cast(pl.Float64)
    if labels.dtype in (pl.Enum, pl.Categorical):
        labels = labels.cast(pl.String)
    possible = _possible_kinds(labels)
    kind = kind or next((x for x in possible if metric in METRICS[x]), next(iter(possible), None))
    if kind is None or kind not in possible or metric not in (None, *METRICS[kind]):
        wanted = f"a {kind} task" if kind else "any kind of task"
        subject, fix = "The label", "Return a boolean"
        if column is not None:
            subject, fix = f"Column {column!r}", "Change `kind` or `metric`. A label is one of two values"
        raise Error(
            f"{subject} holds {labels.dtype} values such as {labels.unique().sort().tail(3).to_list()}, which do "
            f"not suit {wanted}{f' with the metric {metric!r}' if metric else ''}. {fix} (binary), "
            "a number (regression), text or whole numbers (multiclass), or a list of them (multilabel)."
        )
    if kind == "binary":
        labels = labels.cast(pl.Boolean)
    elif labels.dtype == pl.Boolean:
        labels = labels.cast(pl.Int64)
    if kind == "regression" and labels.dtype == pl.Float64:
        _check_size(labels.filter(labels.is_finite()))
    return kind, labels


def _check_size(labels: pl.Series) -> None:
    huge = labels.filter(labels.abs() > _LARGEST)
    if len(huge):
        raise Error(
            f"A label is {huge[0]:g}, and labels must be within {_LARGEST:g} of zero. Give them in a larger "
            "unit or as logarithms, or make that one NULL if it stands for a missing value."
        )


def check_spread(numbers: NDArray[np.float64], training: NDArray[np.int64]) -> None:
    """Refuse regression labels whose differences rounding would swallow. Those at `training` vary."""
    middle, spread = middle_and_spread(numbers[training])
    if spread < _LEAST_SPREAD:
        raise Error(
            f"The labels differ by only about {spread:.1g}, and the least that can be learnt is "
            f"{_LEAST_SPREAD:g}. Give them in a smaller unit or as logarithms."
        )
    farthest = numbers[np.abs(numbers - middle).argmax()]
    if abs(farthest - middle) > spread * WIDEST_RATIO:
        raise Error(
            f"A label is {farthest:g}, while most are within {spread:.3g} of {middle:g}, so it would drown them. "
            "Make it NULL if it stands for a missing value, or else cap the labels or give their logarithms."
        )


def _possible_kinds(labels: pl.Series) -> list[str]:
    """The likeliest first."""
    if labels.dtype == pl.String:
        return ["multiclass"]
    if isinstance(labels.dtype, pl.List):
        inner = labels.dtype.inner
        return (
            ["multilabel"]
            if inner.is_integer() or inner in (pl.String, pl.Enum, pl.Categorical, pl.Null)
            else []
        )
    if labels.dtype != pl.Boolean and not labels.dtype.is_numeric():
        return []
    numbers = labels.cast(pl.Float64)
    return (
        ["binary"] * numbers.is_in([0.0, 1.0]).all()
        + ["regression"]
        + ["multiclass"] * (numbers == numbers.floor()).all()
    )


def classes_of(kind: str, labels: pl.Series) -> list[Any]:
    if kind not in ("multiclass", "multilabel"):
        return []
    values = (as_items(labels)[0] if kind == "multilabel" else labels).drop_nulls().unique()
    if len(values) > _MOST_CLASSES:
        raise Error(
            f"The label has {len(values):,} classes, and the limit is {_MOST_CLASSES:,}. "
            "Group the rare ones into one."
        )
    return sorted(values.to_list())


def to_targets(kind: str, labels: pl.Series, classes: list[Any]) -> NDArray[Any]:
    """Floats; or class numbers, with -1 for a class that training never saw; or `[labels, classes]` flags.

    A ranking has only its lengths to give.
    """
    if kind == "ranking":
        return labels.list.len().cast(pl.Float64).to_numpy()
    if kind in ("binary", "regression"):
        return labels.cast(pl.Float64).to_numpy()
    items, rows = as_items(labels) if kind == "multilabel" else (labels, None)
    known = pl.Enum(as_text(pl.Series(classes)))
    codes = as_text(items).cast(known, strict=False).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    if rows is None:
        return codes
    flags = np.zeros((len(labels), len(classes)), bool)
    flags[rows[codes >= 0], codes[codes >= 0]] = True
    return flags

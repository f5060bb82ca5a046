"""Reading the numbers in a frame of scores that a user hands back."""

import numpy as np
import polars as pl

from reldl.utils.errors import Error

SCORES = "`scores`"
"""What messages call the frame."""


def predictions_in(scores: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """The named columns as finite floats."""
    require_columns(scores, names)
    predictions = scores[names].cast(pl.Float64, strict=False)
    if not np.isfinite(predictions.to_numpy()).all():
        raise Error(f"{SCORES} has a prediction that is not a number. Leave out those rows.")
    return predictions


def require_columns(scores: pl.DataFrame, names: list[str]) -> None:
    """Refuse a frame that lacks any of the names, or `cutoff`."""
    missing = {*names, "cutoff"}.difference(scores.columns)
    if missing:
        raise Error(f"{SCORES} has no column {min(missing)!r}. Give the frame as `predict` returned it.")

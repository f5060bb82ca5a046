"""One result of task SQL, checked and tied to the entity table."""

from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.entities import key_of, rows_of, show_key
from reldl.utils.errors import Error
from reldl.utils.times import NEVER, show

Answer = pl.DataFrame
"""The entity's `row`, its `label` and perhaps a `weight`, in order of key."""


def read_answer(
    found: pl.DataFrame,
    snapshot: Snapshot,
    entity: str,
    cutoff: int | None,
    origin: str = "The task's SQL returns",
    beside: pl.DataFrame | None = None,
) -> Answer:
    """A row with a NULL key, or a label that is NULL or not finite, is no example.

    Rows of many cutoffs come with `beside`: the `cutoff` of each, and other columns to carry along.
    """
    key = key_of(snapshot.schema, entity)
    weighted = found.width == len(key) + 2 and found.columns[-1].lower() == "weight"
    if found.width != len(key) + 1 + weighted:
        raise Error(
            f"{origin} the columns {found.columns}. It must return the key of {entity!r} ({', '.join(key)}), "
            "then one label, and then at most a column named weight."
        )
    keys, label = keys_in(found, key), found[:, len(key)]
    kept = keys.select(pl.all_horizontal(pl.all().is_not_null())).to_series() & label.is_not_null()
    if label.dtype.is_float():
        kept &= label.is_finite()
    order = keys.select(pl.int_range(pl.len()).sort_by([pl.nth(i) for i in range(len(key))])).to_series()
    order = order.filter(kept.gather(order))
    found, keys = found[order], keys[order]
    if beside is None:
        _check_distinct(keys, np.full(keys.height, NEVER if cutoff is None else cutoff), origin)
    else:
        _check_distinct(keys, beside["cutoff"].to_numpy()[order], origin)
    answer = pl.DataFrame({"row": rows_of(snapshot, entity, keys, origin), "label": found[:, len(key)]})
    if weighted:
        answer = answer.with_columns(weight=_weights(found[:, -1], origin))
    return answer if beside is None else answer.hstack(beside[order])


def _check_distinct(keys: pl.DataFrame, cutoffs: NDArray[np.int64], origin: str) -> None:
    if (repeated := keys.hstack([pl.Series("reldl cutoff", cutoffs)]).is_duplicated()).any():
        cutoff = cutoffs[repeated.arg_true()[0]]
        raise Error(
            f"{origin} the entity {show_key(keys.filter(repeated))} twice"
            f"{'' if cutoff == NEVER else f' at the cutoff {show(cutoff)}'}. "
            "Give each entity one label, for example with GROUP BY."
        )


def keys_in(found: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """The first columns of a result: by name if they bear the key's names, or else by position."""
    returned, wanted = [name.lower() for name in found.columns[: len(key)]], [name.lower() for name in key]
    places = map(returned.index, wanted) if sorted(returned) == sorted(wanted) else range(len(key))
    return found[:, list(places)]


def _weights(column: pl.Series, origin: str) -> pl.Series:
    weights = column.cast(pl.Float64, strict=False)
    if (bad := ~(weights.is_finite() & (weights >= 0)).fill_null(False)).any():
        raise Error(
            f"{origin} the weight {column.filter(bad)[0]!r}. Weights must be finite numbers of 0 or more."
        )
    return weights


def differing(ours: Answer, theirs: Answer, how: Literal["full", "inner"] = "full") -> NDArray[np.int64]:
    """The entity rows whose labels differ; with `how="inner"`, only among those that both have."""
    both = ours.join(theirs, on="row", how=how, coalesce=True)
    left, right = pl.col("label"), pl.col("label_right")
    if both["label"].dtype.is_float():
        # Parallel sums vary in their last digits.
        same = left.is_close(right, rel_tol=1e-6, abs_tol=1e-9).fill_null(False)
    elif both["label"].dtype == pl.List:
        same = left.list.sort().eq_missing(right.list.sort())
    else:
        same = left.eq_missing(right)
    return both.filter(~same)["row"].sort().to_numpy()

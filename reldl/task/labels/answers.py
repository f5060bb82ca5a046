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
    result: pl.DataFrame,
    snapshot: Snapshot,
    entity: str,
    cutoff: int | None,
    origin: str = "The task's SQL returns",
    beside: pl.DataFrame | None = None,
) -> Answer:
    """Check a result, and find its entities' rows. One with a NULL key, or no finite label, is no example.

    Args:
        result: The entity's key column(s), the label, and perhaps `weight`.
        snapshot: The rows that the keys name.
        entity: Their table.
        cutoff: The result's, if it has just one. Only messages use it.
        origin: How a message about the result begins.
        beside: For rows of many cutoffs, the `cutoff` of each, and other columns to carry along.
    """
    key = key_of(snapshot.schema, entity)
    is_weighted = result.width == len(key) + 2 and result.columns[-1].lower() == "weight"
    if result.width != len(key) + 1 and not is_weighted:
        raise Error(
            f"{origin} the columns {result.columns}. It must return the key of {entity!r} ({', '.join(key)}), "
            "then one label, and then at most a column named weight."
        )
    keys = keys_in(result, key)
    order = _examples_in_key_order(keys, labels=result[:, len(key)])
    result = result[order]
    keys = keys[order]
    if beside is None:
        cutoffs = np.full(keys.height, NEVER if cutoff is None else cutoff)
    else:
        cutoffs = beside["cutoff"].to_numpy()[order]
    _check_distinct(keys, cutoffs, origin)

    answer = pl.DataFrame({"row": rows_of(snapshot, entity, keys, origin), "label": result[:, len(key)]})
    if is_weighted:
        answer = answer.with_columns(weight=_weights(result[:, -1], origin))
    return answer if beside is None else answer.hstack(beside[order])


def keys_in(result: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """The first columns of a result: by name if they bear the key's names, or else by position."""
    returned = [name.lower() for name in result.columns[: len(key)]]
    wanted = [name.lower() for name in key]
    positions = map(returned.index, wanted) if sorted(returned) == sorted(wanted) else range(len(key))
    return result[:, list(positions)]


def differing(ours: Answer, theirs: Answer, how: Literal["full", "inner"] = "full") -> NDArray[np.int64]:
    """The entity rows whose labels differ; with `how="inner"`, only among those that both have."""
    both = ours.join(theirs, on="row", how=how, coalesce=True)
    left = pl.col("label")
    right = pl.col("label_right")
    if both["label"].dtype.is_float():
        # Parallel sums vary in their last digits.
        same = left.is_close(right, rel_tol=1e-6, abs_tol=1e-9).fill_null(False)
    elif both["label"].dtype == pl.List:
        same = left.list.sort().eq_missing(right.list.sort())
    else:
        same = left.eq_missing(right)
    return both.filter(~same)["row"].sort().to_numpy()


def _examples_in_key_order(keys: pl.DataFrame, labels: pl.Series) -> pl.Series:
    """The indices of the rows that have a whole key and a label."""
    is_example = keys.select(pl.all_horizontal(pl.all().is_not_null())).to_series() & labels.is_not_null()
    if labels.dtype.is_float():
        is_example &= labels.is_finite()
    key_columns = [pl.nth(position) for position in range(keys.width)]
    order = keys.select(pl.int_range(pl.len()).sort_by(key_columns)).to_series()
    return order.filter(is_example.gather(order))


def _check_distinct(keys: pl.DataFrame, cutoffs: NDArray[np.int64], origin: str) -> None:
    repeated = keys.hstack([pl.Series("reldl cutoff", cutoffs)]).is_duplicated()
    if repeated.any():
        cutoff = cutoffs[repeated.arg_true()[0]]
        when = "" if cutoff == NEVER else f" at the cutoff {show(cutoff)}"
        raise Error(
            f"{origin} the entity {show_key(keys.filter(repeated))} twice{when}. "
            "Give each entity one label, for example with GROUP BY."
        )


def _weights(column: pl.Series, origin: str) -> pl.Series:
    weights = column.cast(pl.Float64, strict=False)
    is_valid = (weights.is_finite() & (weights >= 0)).fill_null(False)
    if not is_valid.all():
        raise Error(
            f"{origin} the weight {column.filter(~is_valid)[0]!r}. Weights must be finite numbers of 0 or more."
        )
    return weights

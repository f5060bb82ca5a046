"""What every writer checks and converts, and which stored rows it replaces."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import polars as pl
import polars.selectors as cs

from reldl_connectors.errors import ConnectorError, listing
from reldl_connectors.portable import as_text
from reldl_connectors.scores import Scores

LOCK_SECONDS = 600
"""How long one write waits for another."""
_OUTPUT_PREFIXES = ("probability_", "quantile_")


def not_ours(what: str) -> ConnectorError:
    return ConnectorError(
        f"{what} exists and reldl did not create it, so it is left alone. Use another name."
    )


def key_in(columns: Sequence[str]) -> list[str]:
    """The columns before `cutoff`, or else those between it and a model's outputs; and any `step`."""
    place = columns.index("cutoff")
    key = [name for name in columns[:place] if not _is_output(name)]
    if not key and any(map(_is_output, columns[place:])):
        key = list(takewhile(lambda name: not _is_output(name), columns[place + 1 :]))
    if key and "step" in columns and "step" not in key:
        key.append("step")
    return key


def _is_output(name: str) -> bool:
    return name == "prediction" or name.startswith(_OUTPUT_PREFIXES)


def matching_columns(scores: Scores, stored: Mapping[str, Any] | None, what: str) -> list[str]:
    """The columns in which a stored row must equal a new one to be replaced by it, `cutoff` first.

    `stored` gives the destination's columns in order, each with its Polars type if it has one.
    It is None for a new destination. Scores that do not fit the destination are refused.
    """
    columns = scores.empty.columns
    if stored is not None and set(stored) != set(columns):
        raise ConnectorError(
            f"{what} has the columns {listing(stored)}, but these scores have {listing(columns)}. "
            "Use another name, or remove the old scores."
        )
    stored_key = key_in(list(stored)) if stored else []
    key = key_in(columns) or stored_key
    for name in key:
        _check_key_type(name, (stored or {}).get(name), scores.empty.schema[name], what)
    if scores.replace == "cutoffs":
        return ["cutoff"]
    if not key and not all(name == "cutoff" or _is_output(name) for name in columns):
        raise ConnectorError(
            "The scores have no key before 'cutoff', so it is unclear which stored rows they replace. "
            'Put the key columns first, or pass replace="cutoffs" to replace all rows of their cutoffs.'
        )
    if stored_key and set(stored_key) != set(key):
        raise ConnectorError(
            f"{what} has the key {listing(stored_key)}, but these scores have {listing(key)} before 'cutoff'. "
            "Put their columns in the stored order."
        )
    return ["cutoff", *key]


def _check_key_type(name: str, stored: Any, new: Any, what: str) -> None:
    """Engines would convert one to the other in silence, and so take '007' for 7 or round a long number."""
    before = _kind_of(stored)
    now = _kind_of(new)
    if before and now and before != now:
        raise ConnectorError(
            f"{what} has {before} in the key {name!r}, but these scores have {now}. "
            "Cast that column, or use another name."
        )


def check_no_rounding(scores: Scores, stored: Mapping[str, Any], what: str) -> None:
    """For the engines that would round a fraction in silence, to fit a column of whole numbers."""
    for name, dtype in scores.empty.schema.items():
        is_whole = stored[name] is not None and stored[name].is_integer()
        if not is_whole or not (dtype.is_float() or dtype.is_decimal()):
            continue
        column = cs.by_name(name).as_expr()
        if scores.lazy().select((column != column.floor()).any()).collect().item():
            raise ConnectorError(
                f"{what} has whole numbers in the column {name!r}, but these scores have fractions. "
                "Change the stored column's type, round the values, or use another name."
            )


def _kind_of(dtype: Any) -> str | None:
    if dtype == pl.String:
        return "text"
    if dtype is None or not dtype.is_numeric():
        return None
    return "floats" if dtype.is_float() else "exact numbers"


def nested_as_json(column: pl.Series) -> pl.Series:
    if not column.dtype.is_nested():
        return column
    return pl.Series(column.name, as_text(column.to_list()), pl.String)


def in_naive_utc(times: pl.Series) -> pl.Series:
    return times.dt.convert_time_zone("UTC").dt.replace_time_zone(None)


def check_distinct_without_case(columns: Sequence[str], what: str) -> None:
    """For the engines to which `probability_Yes` and `probability_yes` are one name."""
    seen: dict[bytes, str] = {}
    for name in columns:
        # As bytes, since SQLite and DuckDB fold only ASCII letters.
        first = seen.setdefault(name.encode().lower(), name)
        if first != name:
            raise ConnectorError(
                f"{what} cannot hold both {first!r} and {name!r}, since its engine ignores case. "
                "Rename one, or write to a Parquet or CSV file."
            )

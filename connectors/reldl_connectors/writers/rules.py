"""What every writer checks and converts."""

from collections.abc import Iterable

import polars as pl

from reldl_connectors.errors import ConnectorError, listing
from reldl_connectors.portable import as_text


def not_ours(what: str) -> ConnectorError:
    return ConnectorError(
        f"{what} exists and reldl did not create it, so it is left alone. Use another name."
    )


def check_columns(existing: Iterable[str], scores: pl.DataFrame, what: str) -> None:
    existing = list(existing)
    if set(existing) != set(scores.columns):
        raise ConnectorError(
            f"{what} has the columns {listing(existing)}, but these scores have {listing(scores.columns)}. "
            "Use another name, or remove the old scores."
        )


def nested_as_json(column: pl.Series) -> pl.Series:
    return (
        pl.Series(column.name, as_text(column.to_list()), pl.String) if column.dtype.is_nested() else column
    )

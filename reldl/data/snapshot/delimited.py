"""Lists that the source stores as delimited text. Models read their items, and SQL the text as it was."""

import polars as pl

from reldl.data.schema import Table

BRACES = "{,}"
"""The format of PostgreSQL's arrays as text. Any other format is the separator itself."""


def split(text: pl.Series, format: str) -> pl.Series:
    """Nothing is trimmed or dropped, so that `as_written` can restore each cell."""
    if format == BRACES:
        return text.str.strip_prefix("{").str.strip_suffix("}").str.split(",")
    return text.str.split(format)


def as_written(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    """Some of the table's columns, with delimited lists as text again."""
    texts = []
    for column in frame:
        column_type = table.types.get(column.name)
        if column_type and column_type.kind == "list" and column_type.format and column.dtype == pl.List:
            texts.append(_joined(column, column_type.format).alias(column.name))
    return frame.with_columns(texts)


def _joined(lists: pl.Series, format: str) -> pl.Series:
    lists = lists.cast(pl.List(pl.String))
    return "{" + lists.list.join(",") + "}" if format == BRACES else lists.list.join(format)

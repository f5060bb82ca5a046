"""Text that is a list of tags, such as `Action|Comedy`."""

import polars as pl

from reldl.data.discovery.key_values import at_most, share_true
from reldl.data.snapshot.delimited import BRACES, split

_SEPARATORS = ("|", ";", ",")
_MOST_VALUES = 20_000
_FEWEST_LISTS = 3
_MOST = 0.9
_TAG = r"^\s*([^\s.!?]\S*(\s+\S+){0,4})?\s*$"
_DECIMAL_COMMA = r"^\s*[-+$€£]?[\d.]+(,\d{3})*(,\d+|\.\d+)?\s*[%€]?$"


def may_be_delimited(cells: pl.Series) -> bool:
    """A quick look, which rules out most text."""
    return bool(cells.str.contains(f"[{{{''.join(_SEPARATORS)}]").any())


def find_delimiter(values: pl.Series) -> str | None:
    """The format that splits these distinct values into items, if they are lists."""
    values = at_most(values, _MOST_VALUES)
    if len(values) and values.str.contains(r'^\{([^{}:]|"[^"]*")*\}$').all():
        return BRACES if not values.str.contains(r'^\{\s*("[^"]*"\s*:|\})').all() else None
    for separator in _SEPARATORS:
        delimited = values.filter(values.str.contains(separator, literal=True))
        if len(delimited) < max(_FEWEST_LISTS, len(values) / 10):
            continue
        if separator == "," and share_true(delimited.str.contains(_DECIMAL_COMMA)) > _MOST:
            continue
        format = _with_spaces(delimited, separator)
        if _are_tags(split(values, format)):
            return format
    return None


def _with_spaces(values: pl.Series, separator: str) -> str:
    """The separator with the spaces that always stand beside it."""
    count = values.str.count_matches(separator, literal=True).sum()
    formats = (f" {separator} ", f"{separator} ", separator)
    return next(format for format in formats if values.str.count_matches(format, literal=True).sum() == count)


def _are_tags(lists: pl.Series) -> bool:
    """Tags are short, recur in other company, and keep no fixed place, unlike the parts of "Smith, John"."""
    lengths = lists.list.len()
    items = lists.explode().str.strip_chars()
    if (
        share_true(items.str.contains(_TAG)) < _MOST
        or share_true(items.str.contains(r"\pL{4}[.!?]$")) > 1 - _MOST
    ):
        return False
    later = lists.filter(lengths > 1).list.slice(1).explode().str.strip_chars()
    also_first = share_true(later.is_in(lists.list.first().str.strip_chars().implode()))
    has_fixed_length = share_true(lengths == lengths.median()) > _MOST
    return share_true(items.is_duplicated()) > 0.5 and also_first > (_MOST if has_fixed_length else 0.3)

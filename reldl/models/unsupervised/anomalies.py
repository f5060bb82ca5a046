"""`reldl.anomalies`."""

import numpy as np
import polars as pl
from scipy.stats import rankdata

from reldl.data.reader import Reader
from reldl.models.training.budget import Budget
from reldl.models.unsupervised.isolation import isolation
from reldl.models.unsupervised.learning import control_for
from reldl.models.unsupervised.order import chunks
from reldl.models.unsupervised.surprises import Surprise
from reldl.models.unsupervised.surroundings import Surroundings
from reldl.models.unsupervised.tables import with_keys
from reldl.models.unsupervised.wrong_links import WrongLink
from reldl.task.labels.entities import keys_at
from reldl.utils.errors import Error, check_database
from reldl.utils.jit import Array
from reldl.utils.times import NEVER

_SAMPLE = 2**14
_MOST_NAMED = 3
_CELLS, _DISTANCE, _LINK = 1, 3, 1
"""The weights of the tests. Odd rows that resemble each other are easy to reconstruct, but still far off."""


def anomalies(db: Reader, table: str, *, seed: int = 0, progress: bool | None = None) -> pl.DataFrame:
    """Score how strange each row of a table is, without labels.

    Returns the key column(s), `score`, and the `columns` and links most responsible, in order of key.
    A row is strange if its cells are hard to predict, if no other rows are near it, or if it does not
    fit its parents and their history. Roughly, at most one ordinary row in 10**s scores above s.

    Args:
        db: What `connect` returned. It is not changed.
        table: The table whose rows are scored.
        seed: The same seed, data and machine give the same scores.
        progress: Whether to show progress bars; by default, in terminals and notebooks.
    """
    check_database(db)
    budget, source = control_for(seed, progress), db.snapshot()
    if not isinstance(table, str):
        raise Error(f"`table` is {table!r:.80}. Give the name of one table, such as 'orders'.")
    columns = [x for x, y in source.schema.inputs(table).items() if y.kind != "text"]
    names = columns + [x.name for x in sorted(source.schema[table].links)]
    rows, blame = np.arange(source.frames[table].height), np.zeros((0, max(len(names), 1)))
    if len(rows) and not names:
        raise Error(
            f"Table {table!r} has no links and no columns but keys, its time and text, so no row can stand out. "
            "Declare its `types` or `foreign_keys` in the schema."
        )
    if len(rows):
        around = Surroundings(source, source, table, NEVER, budget.seed)
        blame = _blame(around, columns, budget)[around.first_twins]
    found = [pl.Series("score", np.log10(blame.sum(1).clip(1e-3))), _responsible(blame, names)]
    keys = keys_at(with_keys(source, table), table, rows, [x.name for x in found])
    return keys.hstack(found).sort(keys.columns)


def _blame(around: Surroundings, columns: list[str], budget: Budget) -> Array:
    """`[rows, columns + links]`. A row's sum is the weighted mean of the tests' odds against it."""
    table, count = around.snapshot.schema[around.table], len(around.seen)
    distances, offsets, suspects = isolation(around, columns)
    sample, links = around.view(around.seen[~np.isin(around.seen, suspects)][:_SAMPLE]), sorted(table.links)
    context = around.context(sample)
    judges: dict[int, Surprise | WrongLink] = {
        i: Surprise(around, x, sample, context, budget)
        for i, x in enumerate(columns)
        if table.types[x].kind in ("number", "category")
    }
    judges |= {
        i: WrongLink(around, x, sample, context, budget)
        for i, x in enumerate(links, len(columns))
        if x in around.links
    }
    found = np.zeros((count, len(columns) + len(links)))
    for rows in chunks(np.arange(count)):
        view = around.view(rows)
        context = around.context(view)
        for i, judge in judges.items():
            found[rows, i] = judge(view, context)

    surprises, log_odds = found[:, : len(columns)], found[:, len(columns) :]
    own = _CELLS * _odds(surprises.sum(1)) * _shares(np.expm1(surprises.clip(max=50)))
    own += _DISTANCE * _odds(distances) * _shares(offsets)
    # Ranks cannot give longer odds than the number of rows, and links must not drown them.
    linked = _LINK / (np.exp(-log_odds) + 1 / count)
    return np.hstack([own, linked]) / ((_CELLS + _DISTANCE) * bool(columns) + _LINK * len(links))


def _odds(values: Array) -> Array:
    """One over the share of rows whose value is at least as high."""
    odds: Array = len(values) / rankdata(-values, "max")[:, None]
    return odds


def _shares(parts: Array) -> Array:
    shares: Array = (parts + 1e-12) / (parts + 1e-12).sum(1, keepdims=True)
    return shares


def _responsible(blame: Array, names: list[str]) -> pl.Series:
    """The most blamed first, down to a quarter of its blame."""
    if not len(blame):
        return pl.Series("columns", [], pl.List(pl.String))
    order = np.argsort(-blame, axis=1, kind="stable")[:, :_MOST_NAMED]
    counts = (np.take_along_axis(blame, order, 1) > blame.max(1, keepdims=True) / 4).sum(1)
    ranked = pl.Series("columns", names).gather(order.ravel()).reshape(order.shape).arr.to_list()
    return ranked.list.head(pl.lit(pl.Series(counts)))

"""`reldl.anomalies`."""

import numpy as np
import polars as pl
from scipy.stats import rankdata

from reldl.data.reader import Reader
from reldl.features.pipeline import FeaturePipeline
from reldl.models.training.budget import Budget
from reldl.models.unsupervised.isolation import isolation
from reldl.models.unsupervised.learning import budget_for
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
_CELLS_WEIGHT = 1
_DISTANCE_WEIGHT = 3
"""Odd rows that resemble each other are easy to reconstruct, but still far off."""
_LINK_WEIGHT = 1


def anomalies(db: Reader, table: str, *, seed: int = 0, progress: bool | None = None) -> pl.DataFrame:
    """Score how unusual each row of a table is, without labels.

    A row is unusual if its cells are hard to predict, if no other rows are near it, or if it does not
    fit its parents and their history.

    Args:
        db: What `connect` returned. It is not changed.
        table: The table whose rows are scored.
        seed: The same seed, data and machine give the same scores.
        progress: Whether to show progress bars; by default, in terminals and notebooks.

    Returns:
        A frame in order of key, with the key column(s), `score`, and the `columns` and links that contribute
        most to it. Roughly, at most one ordinary row in 10**s scores above s.

    Examples:
        >>> unusual = reldl.anomalies(db, "products")
        >>> unusual.columns
        ['product_id', 'score', 'columns']
        >>> to_review = unusual.top_k(5, by="score")
    """
    check_database(db)
    budget = budget_for(seed, progress)
    source = db.snapshot()
    if not isinstance(table, str):
        raise Error(f"`table` is {table!r:.80}. Give the name of one table, such as 'orders'.")
    columns = [name for name, declared in source.schema.inputs(table).items() if declared.kind != "text"]
    names = columns + [link.name for link in sorted(source.schema[table].links)]
    rows = np.arange(source.frames[table].height)
    if len(rows) and not names:
        raise Error(
            f"Table {table!r} has no links and no columns but keys, its time and text, so no row can stand out. "
            "Declare its `types` or `foreign_keys` in the schema."
        )

    contributions = np.zeros((0, max(len(names), 1)))
    if len(rows):
        # Nothing is predicted here, and a column that the audit would hide can be wrong like any other.
        around = Surroundings(FeaturePipeline.as_stored(source), source, table, NEVER, budget.seed)
        contributions = _contributions(around, columns, budget)[around.first_duplicates]
    scores = pl.Series("score", np.log10(contributions.sum(1).clip(1e-3)))
    results = [scores, _top_contributors(contributions, names)]
    keys = keys_at(with_keys(source, table), table, rows, [result.name for result in results])
    return keys.hstack(results).sort(keys.columns)


def _contributions(around: Surroundings, columns: list[str], budget: Budget) -> Array:
    """`[rows, columns + links]`. A row's sum is the weighted mean of the tests' odds against it."""
    distances, offsets, suspects = isolation(around, columns)
    trusted = around.seen[~np.isin(around.seen, suspects)]
    surprises, log_odds = _test_cells_and_links(around, columns, trusted[:_SAMPLE], budget)

    of_columns = _CELLS_WEIGHT * _odds(surprises.sum(1)) * _shares(np.expm1(surprises.clip(max=50)))
    of_columns += _DISTANCE_WEIGHT * _odds(distances) * _shares(offsets)
    # Ranks cannot give longer odds than the number of rows, and links must not drown them.
    of_links = _LINK_WEIGHT / (np.exp(-log_odds) + 1 / len(around.seen))
    total_weight = _LINK_WEIGHT * log_odds.shape[1]
    if columns:
        total_weight += _CELLS_WEIGHT + _DISTANCE_WEIGHT
    contributions: Array = np.hstack([of_columns, of_links]) / total_weight
    return contributions


def _test_cells_and_links(
    around: Surroundings, columns: list[str], training_rows: Array, budget: Budget
) -> tuple[Array, Array]:
    """Each cell's surprise as `[rows, columns]`, and the log odds that each link is wrong as `[rows, links]`."""
    table = around.snapshot.schema[around.table]
    sample = around.view(training_rows)
    context = around.context(sample)
    tests: dict[int, Surprise | WrongLink] = {}
    for position, column in enumerate(columns):
        if table.types[column].kind in ("number", "category"):
            tests[position] = Surprise(around, column, sample, context, budget)
    for position, link in enumerate(sorted(table.links), len(columns)):
        if link in around.links:
            tests[position] = WrongLink(around, link, sample, context, budget)

    results = np.zeros((len(around.seen), len(columns) + len(table.links)))
    for rows in chunks(np.arange(len(results))):
        view = around.view(rows)
        context = around.context(view)
        for position, test in tests.items():
            results[rows, position] = test(view, context)
    return results[:, : len(columns)], results[:, len(columns) :]


def _odds(values: Array) -> Array:
    """One over the share of rows whose value is at least as high."""
    odds: Array = len(values) / rankdata(-values, "max")[:, None]
    return odds


def _shares(parts: Array) -> Array:
    positive = parts + 1e-12
    shares: Array = positive / positive.sum(1, keepdims=True)
    return shares


def _top_contributors(contributions: Array, names: list[str]) -> pl.Series:
    """For each row, the names of the largest contributions, down to a quarter of the first."""
    if not len(contributions):
        return pl.Series("columns", [], pl.List(pl.String))
    order = np.argsort(-contributions, axis=1, kind="stable")[:, :_MOST_NAMED]
    is_large = np.take_along_axis(contributions, order, 1) > contributions.max(1, keepdims=True) / 4
    ranked = pl.Series("columns", names).gather(order.ravel()).reshape(order.shape).arr.to_list()
    return ranked.list.head(pl.lit(pl.Series(is_large.sum(1))))

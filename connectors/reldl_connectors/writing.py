"""From what the user passes to the sink that stores the scores, or reads them back."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reldl_connectors.errors import ConnectorError, explained
from reldl_connectors.locating import Location, locate
from reldl_connectors.registry import Registry
from reldl_connectors.sink import Sink

if TYPE_CHECKING:
    import polars as pl
    from sqlalchemy import URL

    from reldl_connectors.scores import Replace

_SINKS = Registry[Sink](
    {
        "duckdb": "reldl_connectors.writers.duckdb:DuckDBSink",
        "<csv>": "reldl_connectors.writers.files:CsvSink",
        "<parquet>": "reldl_connectors.writers.files:ParquetSink",
    },
    default="reldl_connectors.writers.alchemy:AlchemySink",
)
_SINK_OF_A_FILE = {"csv": "<csv>", "duckdb": "duckdb", "parquet": "<parquet>", "sqlite": "sqlite"}


def register_sink(scheme: str, factory: "Callable[[URL, str | None, str | None], Sink] | str") -> None:
    """Write scores to URLs of a scheme with a sink of your own, here and in `reldl.write`.

    Args:
        scheme: The word before the "://". Whatever wrote to it so far is replaced.
        factory: Usually a subclass of `Sink` or `TableSink`. It is called with the parsed SQLAlchemy URL, and the
            table and namespace that the user named. As the text "module:Class", it is imported on first use.

    Examples:
        >>> class Screen(Sink):
        ...     def __init__(self, url, table, namespace):
        ...         self.name = "the screen"
        ...     def write(self, scores):
        ...         print(scores.empty.columns)
        ...     def read(self):
        ...         raise LookupError("it keeps nothing.")
        >>> register_sink("screen", Screen)
        >>> write_scores(scores.select("customer_id", "cutoff"), "screen://")
        ['customer_id', 'cutoff']
    """
    _SINKS.register(scheme, factory)


def write_scores(
    scores: Any,
    destination: Location,
    table: str | None = None,
    *,
    namespace: str | None = None,
    replace: "Replace" = "rows",
) -> None:
    """Store scores, all or nothing, in a table or a file of reldl's own.

    Args:
        scores: A frame with a column `cutoff`, or several.
        destination: A URL, an Engine, or the path of a SQLite, DuckDB, Parquet or CSV file.
        table: The table's name. Parquet and CSV need none.
        namespace: The schema that holds the table, if it is not the default one.
        replace: "rows" replaces the stored rows with the same key and cutoff, and "cutoffs" all rows of
            these cutoffs.

    Examples:
        >>> write_scores(scores, "scores.db", "churn")
        >>> write_scores(scores, "scores.db", "churn")
        >>> len(read_scores("scores.db", "churn")) == len(scores)
        True
    """
    from reldl_connectors.scores import gathered

    if not isinstance(replace, str) or replace not in ("rows", "cutoffs"):
        raise ConnectorError(f'`replace` is {replace!r}. Give "rows" or "cutoffs".')
    sink = _open_sink(destination, table, namespace, must_exist=False)
    with gathered(scores, replace) as batches, explained(f"Cannot write {sink.name}", sink.secrets):
        sink.write(batches)


def read_scores(
    source: Location, table: str | None = None, *, namespace: str | None = None
) -> "pl.DataFrame":
    """Read back what `write_scores` stored.

    Returns:
        All stored rows. What the place has no type for comes back as text.

    Examples:
        >>> write_scores(scores, "scores.parquet")
        >>> read_scores("scores.parquet").columns == scores.columns
        True
    """
    sink = _open_sink(source, table, namespace, must_exist=True)
    with explained(f"Cannot read {sink.name}", sink.secrets):
        return sink.read()


def _open_sink(location: Location, table: str | None, namespace: str | None, *, must_exist: bool) -> Sink:
    kind, place = locate(location, must_exist=must_exist)
    if isinstance(place, Path):
        if place.is_dir() or kind not in _SINK_OF_A_FILE:
            raise ConnectorError(
                f"{place} is no place for scores. Name a SQLite, DuckDB, Parquet or CSV file; "
                "a new one must end in .sqlite, .db, .duckdb, .parquet or .csv."
            )
        kind = _SINK_OF_A_FILE[kind]
    return _SINKS[str(kind)](place, table, namespace)

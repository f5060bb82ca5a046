"""The contract that every destination of scores fulfils."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from reldl_connectors.errors import ConnectorError
from reldl_connectors.passwords import holds_password

if TYPE_CHECKING:
    import polars as pl

    from reldl_connectors.scores import Scores


class Sink(ABC):
    """One table or file that stores scores, and gives them back. It holds no connection between calls.

    Whatever its methods raise reaches the user as a `ConnectorError` that names the sink and hides its secrets.

    Examples:
        >>> class InMemory(Sink):
        ...     name = "memory"
        ...     def write(self, scores):
        ...         self.rows = pl.concat(scores)
        ...     def read(self):
        ...         return self.rows
        >>> from reldl_connectors import read_scores, register_sink
        >>> sink = InMemory()
        >>> register_sink("memory", lambda url, table, namespace: sink)
        >>> reldl.write(scores, "memory://")
        >>> read_scores("memory://").columns == scores.columns
        True
    """

    name: str
    """Says where the scores are, for messages. Never holds a password."""
    secrets: tuple[str, ...] = ()
    """The words to strike from a driver's errors."""

    @abstractmethod
    def write(self, scores: "Scores") -> None:
        """Store all the scores or none, in place of the stored rows that they match.

        `writers.rules.matching_columns` says which those are, and refuses scores that do not fit. A sink marks
        what it creates, changes nothing that lacks the mark, and its source never offers it as an input.
        """

    @abstractmethod
    def read(self) -> "pl.DataFrame":
        """All stored rows. What the place has no type for comes back as text."""


class TableSink(Sink):
    """A sink that is one table of a database, so that the user must name it.

    Args:
        database: Says where the database is, without any password.
        table: The table's name, as the user gave it.
        namespace: The schema that holds it, or None for the default one.

    Examples:
        >>> from reldl_connectors.writers.alchemy import AlchemySink
        >>> from sqlalchemy import make_url
        >>> AlchemySink(make_url("sqlite:///shop.db"), "churn", None).name
        "table 'churn' of sqlite:///shop.db"
    """

    def __init__(self, database: str, table: str | None, namespace: str | None) -> None:
        if not isinstance(table, str) or not table or holds_password(table):
            raise ConnectorError(
                "Name the table of scores, as in write(scores, url, 'churn_scores'), or with --table."
            )
        if namespace is not None and (not isinstance(namespace, str) or holds_password(namespace)):
            raise ConnectorError(f"`namespace` is {namespace!r}. Give the name of a schema.")
        self.name = f"table {table!r} of {database}"
        self.table = table
        self.namespace = namespace

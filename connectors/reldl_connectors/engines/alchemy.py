"""Any database that has a SQLAlchemy dialect."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.exc import CompileError, DBAPIError, NoSuchTableError, SAWarning, UnreflectableTableError

from reldl_connectors import urls
from reldl_connectors.catalog import ForeignKey, Table
from reldl_connectors.connector import MARKER, Connector, Unreadable
from reldl_connectors.errors import cause
from reldl_connectors.scope import Scope
from reldl_connectors.source import Selection
from reldl_connectors.sql import first_day, row_batches


class Alchemy(Connector[sa.Connection]):
    """The connector for every URL whose scheme has none of its own. Rows travel as Python objects."""

    def __init__(self, database: sa.URL | sa.Engine, scope: Scope) -> None:
        super().__init__(urls.display(database), scope, urls.place(database))
        self.secrets = urls.secrets(database)
        self._engine = urls.engine_for(database)
        # SQLAlchemy warns of each type that it does not know, yet the values read well. The filter covers only
        # this module's calls, and it stays, since to restore the filters would undo those of other threads.
        warnings.filterwarnings("ignore", category=SAWarning, module=__name__)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        # No statement makes every engine's transaction read-only, so this one is simply never committed.
        with self._engine.connect() as session:
            yield session

    def list_namespaces(self, session: sa.Connection) -> list[str]:
        return sa.inspect(session).get_schema_names()

    def list_tables(self, session: sa.Connection, namespace: str | None) -> dict[str, bool]:
        inspector = sa.inspect(session)
        views = dict.fromkeys(inspector.get_view_names(namespace), False)
        comments = inspector.get_multi_table_comment(namespace) if session.dialect.supports_comments else {}
        scores = {name for (_, name), comment in comments.items() if MARKER in (comment["text"] or "")}
        return {name: True for name in inspector.get_table_names(namespace) if name not in scores} | views

    def describe(
        self, session: sa.Connection, namespace: str | None, names: list[str]
    ) -> Iterator[Table | Unreadable]:
        for name in names:
            label = self.scope.label(namespace, name)
            try:
                table = self.reflect(session, label)
                session.execute(sa.select(table).where(sa.false())).close()
                foreign_keys = tuple(self._foreign_keys(session, namespace, name))
            except (DBAPIError, NoSuchTableError, UnreflectableTableError) as error:
                if session.invalidated:
                    raise
                yield Unreadable(label, cause(error))
                continue
            finally:
                # Holding one table while waiting for the next could deadlock with a loader.
                session.rollback()
            keys = [key.columns for key in table.constraints if isinstance(key, sa.UniqueConstraint)]
            keys += [index.columns for index in table.indexes if index.unique and _is_plain(index)]
            yield Table(
                label,
                {str(column.name): _declared(column, session.dialect) for column in table.columns},
                primary_key=tuple(str(column.name) for column in table.primary_key),
                unique=tuple(tuple(str(column.name) for column in key) for key in keys),
                foreign_keys=foreign_keys,
            )

    def fetch(self, session: sa.Connection, selection: Selection) -> Iterator[pa.RecordBatch]:
        table = self.reflect(session, selection.table)
        query = sa.select(*(table.c[name] for name in selection.columns))
        if start := first_day(selection, lambda name: isinstance(table.c[name].type, sa.Date | sa.DateTime)):
            time_column = table.c[start.column]
            query = query.where((time_column >= start.day) | time_column.is_(None))
        with session.execute(query, execution_options={"stream_results": True}) as result:
            yield from row_batches(result.fetchmany, dict.fromkeys(selection.columns))

    def reflect(self, session: sa.Connection, label: str) -> sa.Table:
        namespace, name = self.scope.locate(label)
        return sa.Table(name, sa.MetaData(), schema=namespace, autoload_with=session, resolve_fks=False)

    def _foreign_keys(self, session: sa.Connection, namespace: str | None, name: str) -> Iterator[ForeignKey]:
        default = session.dialect.default_schema_name
        for key in sa.inspect(session).get_foreign_keys(name, namespace):
            home = key["referred_schema"] or namespace or default
            if home in (self.scope.namespaces or [default]):
                parent = self.scope.label(home, key["referred_table"])
                yield ForeignKey(tuple(key["constrained_columns"]), parent, tuple(key["referred_columns"]))


def _is_plain(index: sa.Index) -> bool:
    """An index on expressions or on some of the rows says nothing about its columns."""
    is_partial = any(key.endswith("_where") and value is not None for key, value in index.kwargs.items())
    return not is_partial and all(isinstance(part, sa.Column) for part in index.expressions)


def _declared(column: sa.Column[object], dialect: sa.Dialect) -> str:
    try:
        words = column.type.compile(dialect).upper()
    except CompileError:
        return ""
    return words.split(" CHARACTER SET ")[0].split(" COLLATE ")[0]

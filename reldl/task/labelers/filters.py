"""Whom SQL that labels each row once is about.

Its filters on what is known at a row's own time, such as `type = 'question'`, say whom to score. Those on the
outcome, such as `closed_at IS NOT NULL`, only say whose label is in.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.labels.censoring import unsettled_from
from reldl.task.labels.clocks import has_time, own_cutoffs
from reldl.task.labels.examples import Labels
from reldl.task.labels.labelling import span_of
from reldl.task.labels.lineage import lineage
from reldl.task.labels.past import populations
from reldl.task.labels.query import Query
from reldl.task.labels.spec import TaskSpec
from reldl.task.labels.syntax import Node, as_sql, objects, parse, quoted
from reldl.utils.errors import Error
from reldl.utils.times import NEVER

Names = Mapping[str, Collection[str]]
"""Columns and links, by table."""


class _Filter(NamedTuple):
    rows: str
    """SQL that selects the entity's key, up to its `WHERE`."""
    condition: str


def with_own_population(task: TaskSpec, snapshot: Snapshot, labels: Labels, *unknown: Names) -> TaskSpec:
    """The task, with its filters as its population. Each of `unknown` names what a row does not know at first."""
    if not task.per_row or task.query is None or task.population is not None:
        return task
    later = _later_columns(snapshot.schema, unknown)
    later[task.entity] -= _read_on_other_rows(task, snapshot, labels, later[task.entity])
    conditions: dict[str, list[str]] = {}
    for readings in _readings(task.query, snapshot.schema, task.entity):
        for reading in readings:
            # A condition on another table, or on a step of a WITH, does not run on the entity's rows.
            with suppress(Error):
                if _chooses_rows(_query(reading.rows, [reading.condition]), task, snapshot, labels, later):
                    conditions.setdefault(reading.rows, []).append(reading.condition)
                    break
    if not conditions:
        return task
    parts = [_query(rows, kept).sql for rows, kept in conditions.items()]
    return replace(task, population=Query("\nINTERSECT\n".join(parts)))


def _query(rows: str, conditions: list[str]) -> Query:
    return Query(f"{rows} WHERE {' AND '.join(conditions)}")


def _later_columns(schema: Schema, unknown: Collection[Names]) -> dict[str, set[str]]:
    """By table, the columns that may be filled in or changed after their row's time."""
    later = {}
    for table in schema:
        names = {*table.ignore, *table.known_at, *table.known_at.values()}
        names.update(name for by_table in unknown for name in by_table.get(table.name, ()))
        names.update(*[link.columns for link in table.links if link.name in names])
        later[table.name] = names - {table.time, *table.primary_key}
    return later


def _read_on_other_rows(task: TaskSpec, snapshot: Snapshot, labels: Labels, columns: set[str]) -> set[str]:
    """Those that make up the label, yet are the same in every labelled row: a post's type tells its answers."""
    frame = snapshot.frames[task.entity]
    constant = {
        column
        for column in columns.intersection(frame.columns)
        if column in task.required_columns and frame[column].gather(labels.rows).n_unique() == 1
    }
    if not constant:
        return constant
    return constant.intersection(task.labeler.outcome_columns(snapshot, task.entity).get(task.entity, ()))


def _chooses_rows(query: Query, task: TaskSpec, snapshot: Snapshot, labels: Labels, later: Names) -> bool:
    """Whether the query reads only what rows know at their own time, and keeps all that are labelled."""
    tables = query.tables(snapshot.frames)
    if not set(tables) <= lineage(snapshot.schema, task.entity):
        return False
    if any(query.may_read(column) for table in tables for column in later[table]):
        return False
    (everyone,) = populations(task, None, snapshot, [NEVER])
    (chosen,) = populations(task, query, snapshot, [NEVER])
    if len(chosen) == len(everyone) or not np.isin(labels.rows, chosen).all():
        return False
    return not _waits_for_age(task, snapshot, everyone, chosen)


def _waits_for_age(
    task: TaskSpec, snapshot: Snapshot, everyone: NDArray[np.int64], chosen: NDArray[np.int64]
) -> bool:
    """Whether the youngest rows are seldom chosen, as by an end state or by a bound on the time."""
    if not has_time(snapshot):
        return False
    cutoffs = own_cutoffs(snapshot, task.entity)
    rows = everyone[cutoffs[everyone] <= span_of(task, snapshot).end + 1]
    times = cutoffs[rows]
    is_chosen = np.isin(rows, chosen)
    first, last = times[is_chosen].min(), times[is_chosen].max()
    is_bounded = last < cutoffs[everyone].max() and is_chosen[(times >= first) & (times <= last)].all()
    return bool(is_bounded) or unsettled_from(times, is_chosen) is not None


def _readings(query: Query, schema: Schema, entity: str) -> Iterator[list[_Filter]]:
    """For each condition anywhere in the SQL, the ways in which it might be a filter on the entity's rows."""
    key = schema[entity].primary_key
    for select in objects(parse(query.sql)):
        if select.get("type") != "SELECT_NODE":
            continue
        relations, joined_on = _from_clause(select["from_table"])
        aliases = _aliases(relations, schema)
        own = [alias for alias, table in aliases.items() if table in (entity, None)] or [entity]
        sources = [source for alias in own for source in _sources(schema, entity, alias, aliases)]
        for clause in filter(None, [select["where_clause"], *joined_on]):
            for condition in _conjuncts(clause):
                if not _is_about_keys(condition, key):
                    text = as_sql(condition)
                    yield [_Filter(source, text) for source in sources]


def _from_clause(source: Node) -> tuple[list[Node], list[Node]]:
    """Its relations, and the conditions of its inner joins."""
    if source["type"] != "JOIN":
        return [source], []
    left, on_left = _from_clause(source["left"])
    right, on_right = _from_clause(source["right"])
    own = [source["condition"]] if source["join_type"] == "INNER" else []
    return left + right, on_left + on_right + own


def _aliases(relations: list[Node], schema: Schema) -> dict[str, str | None]:
    """The table that each name stands for. It is None for a subquery or a step of a WITH."""
    tables = {name.lower(): name for name in schema.tables}
    aliases = {}
    for relation in relations:
        name = relation.get("table_name", "")
        written = ".".join(filter(None, (relation.get("schema_name"), name))).removeprefix("main.")
        if alias := relation["alias"] or name:
            aliases[alias] = tables.get(written.lower())
    return aliases


def _sources(schema: Schema, entity: str, alias: str, aliases: Mapping[str, str | None]) -> list[str]:
    """The entity's table alone, and with those of its ancestors that the SQL has beside it."""
    key = ", ".join(f"{quoted(alias)}.{quoted(column)}" for column in schema[entity].primary_key)
    alone = f"SELECT {key} FROM {quoted(entity)}" + (f" AS {quoted(alias)}" if alias != entity else "")
    joined = alone
    reached = [(entity, alias)]
    for table, child in reached:
        for link in schema[table].links:
            free = [
                name
                for name in aliases
                if aliases[name] == link.parent and (link.parent, name) not in reached
            ]
            if not free:
                continue
            parent = free[0]
            reached.append((link.parent, parent))
            pairs = zip(link.columns, link.references, strict=True)
            on = " AND ".join(f"{quoted(child)}.{quoted(a)} = {quoted(parent)}.{quoted(b)}" for a, b in pairs)
            joined += f" LEFT JOIN {quoted(link.parent)} AS {quoted(parent)} ON {on}"
    return list(dict.fromkeys([alone, joined]))


def _conjuncts(clause: Node) -> Iterator[Node]:
    if clause["type"] != "CONJUNCTION_AND":
        yield clause
        return
    for part in clause["children"]:
        yield from _conjuncts(part)


def _is_about_keys(condition: Node, key: Collection[str]) -> bool:
    """Whether it samples rows by their key, or joins two tables. Neither says what sort of row is meant."""
    references = [node["column_names"] for node in objects(condition) if node.get("type") == "COLUMN_REF"]
    samples = len(key) == 1 and {names[-1].lower() for names in references} <= {name.lower() for name in key}
    qualifiers = {names[0] for names in references if len(names) > 1}
    joins = condition["type"] == "COMPARE_EQUAL" and len(references) == len(qualifiers) == 2
    return samples or joins

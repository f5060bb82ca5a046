"""DuckDB's parse trees, as JSON values."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
"""The settings of a connection that can reach nothing outside itself."""

Node = dict[str, Any]


def parse(sql: str) -> Node:
    """The tree of one SELECT statement."""
    tree: Node = json.loads(_call("json_serialize_sql(?)", sql))
    return tree


def objects(tree: object) -> Iterator[Node]:
    """Every object in a tree."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from objects(branch)


def as_sql(expression: Node) -> str:
    """The text of an expression."""
    tree = parse("SELECT 1")
    _statement(tree)["select_list"] = [expression]
    return _unparse(tree).removeprefix("SELECT ")


def with_key_first(sql: str, key: str) -> str:
    """SQL that selects one expression, with the key column in front of it. Any other SQL stays as it is."""
    tree = parse(sql)
    selected = _statement(tree).get("select_list", [])
    if len(selected) != 1 or selected[0]["type"] == "STAR":
        return sql
    selected[:0] = _statement(parse(f"SELECT {quoted(key)}"))["select_list"]
    return _unparse(tree)


def quoted(name: str) -> str:
    """A name as SQL spells it, whatever characters it has."""
    return '"' + name.replace('"', '""') + '"'


def _statement(tree: Node) -> Node:
    node: Node = tree["statements"][0]["node"]
    return node


def _unparse(tree: Node) -> str:
    return _call("json_deserialize_sql(?::JSON)", json.dumps(tree))


def _call(function: str, argument: str) -> str:
    with duckdb.connect(config=SEALED) as connection:
        return str(connection.sql(f"SELECT {function}", params=[argument]).fetchall()[0][0])

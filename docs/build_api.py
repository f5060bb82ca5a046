"""Write docs/api.md from the docstrings: python docs/build_api.py"""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import reldl
from reldl.data.reader import Reader
from reldl.data.schema import Schema
from reldl.data.snapshot.memory import Estimate
from reldl.features.pyg.export import DatabaseGraph
from reldl.features.pyg.loader import GraphLoader
from reldl.inspection.explaining import Explanation
from reldl.utils.views.view import View

RETURNED = (Estimate, Schema, View, DatabaseGraph, GraphLoader, Explanation)
"""Classes that users are handed, but never import."""
NEVER_CONSTRUCTED = (*RETURNED, reldl.Database, reldl.Model, reldl.Evaluation, reldl.Pretrained, Exception)
INTERNAL = {
    "Database": {"locate", "snapshot"},
    "GNN": {"is_heavy", "own"},
    "Estimate": {"check", "of"},
    "Pretrained": {"adapt", "check_task", "readable"},
    "Schema": {"inputs", "key_columns", "required"},
    "Task": {"all_sql", "inputs_end", "on", "snapshot", "trained_until"},
}
"""Members that serve other parts of reldl rather than its users."""


def reference() -> str:
    entries = {f"reldl.{name}": getattr(reldl, name) for name in reldl.__all__}
    entries = dict(sorted(entries.items(), key=lambda entry: not inspect.isfunction(entry[1])))
    entries |= {f"reldl.plans.{name}": getattr(reldl.plans, name) for name in reldl.plans.__all__}
    entries |= {kind.__name__: kind for kind in RETURNED}
    contents = ", ".join(f"[`{name}`](#{name.lower().replace('.', '')})" for name in entries)
    parts = ["# API reference", "Built from the docstrings by `python docs/build_api.py`.", contents]
    for name, value in entries.items():
        parts += section("##", name, value)
        for member, held in members(value):
            parts += section("###", f"{name.removeprefix('reldl.')}.{member}", held)
    return "\n\n".join(filter(None, parts)) + "\n"


def members(owner: Any) -> Iterator[tuple[str, Any]]:
    """A module's public functions, or a class's documented methods and properties."""
    names = owner.__all__ if inspect.ismodule(owner) else attributes(owner)
    for name in names:
        member = getattr(owner, name, None)
        is_code = inspect.isroutine(member) or isinstance(member, property | cached_property)
        if is_code and member.__doc__ and name[0] != "_" and name not in INTERNAL.get(owner.__name__, ()):
            yield name, member


def attributes(owner: Any) -> list[str]:
    """The names that a class defines. `Database` gets some of its own from `Reader`."""
    if not inspect.isclass(owner):
        return []
    inherited = vars(Reader) if owner is reldl.Database else ()
    return [*inherited, *vars(owner)]


def section(level: str, name: str, value: Any) -> list[str]:
    called = callable(value) and not (inspect.isclass(value) and issubclass(value, NEVER_CONSTRUCTED))
    paragraphs = (inspect.getdoc(value) or "").split("\n\n")
    if dataclasses.is_dataclass(value):
        paragraphs.append(documented_fields(value))
    return [f"{level} `{name}`", code(signature(name, value)) if called else "", *map(markdown, paragraphs)]


def signature(name: str, value: Any) -> str:
    """Without annotations, which would bury the names and the defaults."""
    parameters = inspect.signature(value).parameters.values()
    bare = inspect.Signature([x.replace(annotation=x.empty) for x in parameters if x.name != "self"])
    return textwrap.fill(f"{name}{bare}", 100, subsequent_indent="    ")


def documented_fields(kind: type) -> str:
    """The strings under a dataclass's fields, which Python does not keep, as a paragraph of a docstring."""
    lines = [
        f"    {field.target.id}: {' '.join(after.value.value.split())}"
        for field, after in pairwise(ast.parse(inspect.getsource(kind)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    ]
    return "\n".join(["Attributes:", *lines]) if lines else ""


def markdown(paragraph: str) -> str:
    title, _, body = paragraph.partition("\n")
    if title not in ("Args:", "Attributes:"):
        return code(paragraph) if title.startswith(">>>") else paragraph
    entries = re.findall(r"^    (\S.*?): (.*(?:\n {8}.*)*)", body, re.MULTILINE)
    rows = [f"| `{name}` | {' '.join(text.replace('|', '&#124;').split())} |" for name, text in entries]
    return "\n".join([f"| {'Argument' if title == 'Args:' else 'Attribute'} | Meaning |", "|---|---|", *rows])


def code(source: str) -> str:
    # Signatures are not quite Python, so formatters must leave them alone.
    return f"```{'pycon' if source.startswith('>>>') else 'text'}\n{source}\n```"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), "utf-8")

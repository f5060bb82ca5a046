"""The kinds of task, by name."""

from typing import TypeVar

from reldl.task.kinds.base import TaskKind
from reldl.utils.errors import Error, unknown

_Kind = TypeVar("_Kind", bound=TaskKind)

TASK_KINDS: dict[str, TaskKind] = {}
"""In the order in which they are tried on labels whose kind was not given."""


def register_kind(kind: type[_Kind]) -> type[_Kind]:
    """Make a kind known to `Task(kind=...)` and to `load`. It can be used as a class decorator."""
    if kind.name in TASK_KINDS:
        raise Error(f"There is already a kind of task named {kind.name!r}. Give yours another name.")
    TASK_KINDS[kind.name] = kind()
    return kind


def task_kind(name: str) -> TaskKind:
    """The kind that a name, such as a model's `kind`, stands for."""
    if not isinstance(name, str) or name not in TASK_KINDS:
        raise unknown("kind", name, TASK_KINDS)
    return TASK_KINDS[name]

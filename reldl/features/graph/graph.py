"""The graph as plain arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from reldl.data.schema import Link, Schema
from reldl.utils.jit import Array, inverse, read_only


class Relation(NamedTuple):
    """One direction of a link. Messages flow from `source` rows to `target` rows."""

    link: Link
    from_children: bool

    @property
    def source(self) -> str:
        return self.link.child if self.from_children else self.link.parent

    @property
    def target(self) -> str:
        return self.link.parent if self.from_children else self.link.child


def relations_into(schema: Schema, table: str) -> list[Relation]:
    """The relations along which a table's rows receive messages, in an order that is always the same."""
    links = sorted(link for link in schema.links if table in (link.child, link.parent))
    both_ways = (Relation(link, from_children) for link in links for from_children in (True, False))
    return [relation for relation in both_ways if relation.target == table]


@dataclass(frozen=True)
class Nodes:
    """A table's rows, sorted by time and then by fingerprint. A node is a position in that order."""

    rows: Array
    """Each node's row in the snapshot."""
    times: Array
    fingerprints: Array
    """A hash of each node's time and content; never of its key, nor of anything later than it."""

    def __post_init__(self) -> None:
        read_only(self.rows, self.times, self.fingerprints)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def of_row(self) -> Array:
        """The node of each row of the snapshot."""
        return inverse(self.rows)


@dataclass(frozen=True)
class Edges:
    """A link in both directions."""

    parents: Array
    """Each child's parent, or -1."""
    starts: Array
    children: Array
    """`children[starts[p]:starts[p + 1]]` are those of parent `p`, oldest first."""

    def __post_init__(self) -> None:
        read_only(self.parents, self.starts, self.children)


@dataclass(frozen=True)
class Graph:
    """Each table's rows as nodes, and each link as edges. `build.graph_of` makes a snapshot's."""

    schema: Schema
    nodes: dict[str, Nodes]
    edges: dict[Link, Edges]

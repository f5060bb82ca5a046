"""The ways from an entity to rows worth summarising."""

from collections.abc import Iterator
from dataclasses import dataclass

from reldl.data.schema import Link, Schema

_MOST_PATHS = 512


@dataclass(frozen=True)
class Anchor:
    """One row for each entity: itself, its `parent`, or the `parent` of its `latest` child."""

    entity: str
    latest: Link | None = None
    parent: Link | None = None

    @property
    def table(self) -> str:
        return self.parent.parent if self.parent else self.entity

    def __str__(self) -> str:
        steps = [f"latest {_down(self.latest)}"] if self.latest else []
        return " > ".join([self.entity, *steps, *([_up(self.parent)] if self.parent else [])])


@dataclass(frozen=True)
class Path:
    """From an anchor `down` to its children or grandchildren, and perhaps `up` to a parent of each.

    With no step down, it is the anchor's own row.
    """

    anchor: Anchor
    down: tuple[Link, ...] = ()
    up: Link | None = None

    @property
    def table(self) -> str:
        """The table whose columns are summarised."""
        return self.up.parent if self.up else self.down[-1].child if self.down else self.anchor.table

    @property
    def tables(self) -> set[str]:
        links = (self.anchor.latest, self.anchor.parent, *self.down, self.up)
        return {self.anchor.entity}.union(*((link.child, link.parent) for link in links if link))

    def __str__(self) -> str:
        return " > ".join([str(self.anchor), *map(_down, self.down), *([_up(self.up)] if self.up else [])])


def paths_from(schema: Schema, entity: str) -> list[Path]:
    """The nearest paths first."""
    return sorted(_paths(schema, entity), key=_length)[:_MOST_PATHS]


def _paths(schema: Schema, entity: str) -> Iterator[Path]:
    children: dict[str, list[Link]] = {table.name: [] for table in schema}
    for link in sorted(schema.links):
        children[link.parent].append(link)

    def other_parents(link: Link) -> list[Link]:
        return [other for other in sorted(schema[link.child].links) if other != link]

    itself = Anchor(entity)
    anchors = [itself, *(Anchor(entity, parent=link) for link in sorted(schema[entity].links))]
    for link in children[entity]:
        yield from (Path(itself, (link,), up) for up in other_parents(link))
        if schema[link.child].is_timed:
            anchors += [Anchor(entity, link, up) for up in other_parents(link)]
        for deeper in children[link.child]:
            yield Path(itself, (link, deeper))
            # Lines that take their time from their order are part of it, so they cost no hop.
            if deeper in schema[deeper.child].time_from:
                yield from (Path(itself, (link, deeper), up) for up in other_parents(deeper))
    for anchor in anchors:
        yield Path(anchor)
        yield from (Path(anchor, (link,)) for link in children[anchor.table])


def _length(path: Path) -> int:
    return sum(map(bool, (path.anchor.latest, path.anchor.parent, *path.down, path.up)))


def _down(link: Link) -> str:
    return f"{link.child} by {link.name}"


def _up(link: Link) -> str:
    return f"{link.parent} via {link.name}"

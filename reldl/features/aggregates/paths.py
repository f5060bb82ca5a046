"""The ways from an entity to rows worth aggregating."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from reldl.data.schema import Link, Schema
from reldl.task.audit.point_in_time import ROW

_MOST_PATHS = 512
_MOST_ANCESTORS = 32
"""Beyond the entity's parents."""
_MOST_LINKS_UP = 5


@dataclass(frozen=True)
class Anchor:
    """One row for each entity: itself, its `parent`, an ancestor, or the `parent` of its `latest` child."""

    entity: str
    latest: Link | None = None
    parent: Link | None = None
    further: tuple[Link, ...] = ()
    """The links that lead on from the entity's parent to an ancestor."""

    @property
    def ups(self) -> tuple[Link, ...]:
        """The links that are followed from child to parent, in order."""
        return (self.parent, *self.further) if self.parent else ()

    @property
    def table(self) -> str:
        return self.ups[-1].parent if self.ups else self.entity

    def __str__(self) -> str:
        steps = [self.entity]
        if self.latest:
            steps.append(f"latest {_down(self.latest)}")
        steps += map(_up, self.ups)
        return " > ".join(steps)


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
        """The table whose columns are aggregated."""
        if self.up:
            return self.up.parent
        return self.down[-1].child if self.down else self.anchor.table

    @property
    def steps(self) -> list[Link]:
        """The links in the order in which they are followed."""
        links = (self.anchor.latest, *self.anchor.ups, *self.down, self.up)
        return [link for link in links if link]

    @property
    def links(self) -> set[Link]:
        return set(self.steps)

    @property
    def tables(self) -> set[str]:
        return {self.anchor.entity}.union(*((link.child, link.parent) for link in self.steps))

    def __str__(self) -> str:
        steps = [str(self.anchor), *map(_down, self.down)]
        if self.up:
            steps.append(_up(self.up))
        return " > ".join(steps)


def paths_from(schema: Schema, entity: str) -> list[Path]:
    """The nearest paths first."""
    return sorted([*_to_ancestors(schema, entity), *_paths(schema, entity)], key=_distance)[:_MOST_PATHS]


def _distance(path: Path) -> int:
    """An ancestor's columns describe the entity, so however far up they are, they rank with a grandparent's."""
    return 2 if path.anchor.further else len(path.steps)


def _to_ancestors(schema: Schema, entity: str) -> Iterator[Path]:
    """To their columns, of which those that arrive late lie in tables of their own."""
    to_late_columns = sorted(link for link in schema.links if link.columns == (ROW,))
    for anchor in islice(_ancestors(schema, entity), _MOST_ANCESTORS):
        yield Path(anchor)
        yield from (Path(anchor, (link,)) for link in to_late_columns if link.parent == anchor.table)


def _ancestors(schema: Schema, entity: str) -> Iterator[Anchor]:
    """Grandparents, then their parents, and so on. No link is followed twice."""
    generation = [Anchor(entity, parent=link) for link in sorted(schema[entity].links)]
    for _ in range(_MOST_LINKS_UP - 1):
        younger, generation = generation, []
        for anchor in younger:
            for link in sorted(set(schema[anchor.table].links).difference(anchor.ups)):
                generation.append(replace(anchor, further=(*anchor.further, link)))
                yield generation[-1]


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


def _down(link: Link) -> str:
    return f"{link.child} by {link.name}"


def _up(link: Link) -> str:
    return f"{link.parent} via {link.name}"

"""The tables whose rows are there before an entity's."""

from reldl.data.schema import Schema


def lineage(schema: Schema, entity: str) -> set[str]:
    """The entity and its ancestors. The rows of any other table may come later."""
    reached = [entity]
    for name in reached:
        reached += {link.parent for link in schema[name].links}.difference(reached)
    return set(reached)

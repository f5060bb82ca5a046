"""Labels that are a column of the entity table."""

from reldl.errors import Error
from reldl.labels.answers import Answer, read_answer
from reldl.labels.entities import key_of
from reldl.schema import Table
from reldl.snapshot.snapshot import Snapshot


def read_column(snapshot: Snapshot, entity: str, column: str) -> Answer:
    table, frame, where = snapshot.schema[entity], snapshot.frames[entity], f"{column!r} of table {entity!r}"
    if column not in frame.columns:
        raise Error(f"The labels are column {where}, which this database lacks. Pass one that has it.")
    names_rows = column in table.primary_key or any(
        column in link.references for link in snapshot.schema.links if link.parent == entity
    )
    roles = {
        "primary_key": names_rows,
        "time": column == table.time,
        "time_from": any(column in link.columns for link in table.time_from),
        "keep": column in table.keep,
    }
    for option in filter(roles.get, roles):
        raise Error(
            f"Column {where} is the label, so it cannot serve as the table's `{option}` too. "
            "Change that option in the schema, or predict another column."
        )
    found = frame[[*key_of(snapshot.schema, entity), column]]
    return read_answer(found, snapshot, entity, None, f"Table {entity!r} holds")


def label_parts(table: Table, column: str) -> list[str]:
    """What would show the label: the column, or else the links that it is a part of."""
    return [link.name for link in table.links if column in link.columns] or [column]

"""Finding foreign keys of several columns, such as a return's order and line number."""

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import key_name
from reldl.data.discovery.words import has_word, vocabulary
from reldl.data.schema import Link
from reldl.data.snapshot.keys import NULL, find_rows

_COUNTERS = vocabulary("line seq sequence position version")


def find_composite_links(findings: Findings, undeclared: list[str]) -> None:
    """Give the `undeclared` tables a foreign key to any table whose whole key they hold under the same names."""
    for parent, frame in findings.frames.items():
        key = findings.entries[parent].get("primary_key", tuple(frame.columns[:2]))
        if not _is_named_as_composite_key(findings, parent, key) or not _holds(findings, parent, key):
            continue
        children = [child for child in undeclared if child != parent and _holds(findings, child, key)]
        keys = frame[list(key)]
        if not children or keys.n_unique() < keys.height:
            continue
        for child in children:
            values = findings.frames[child][list(key)]
            rows = find_rows(values, keys)
            is_there = rows[rows != NULL] >= 0
            # If the child's values are unique too and no fewer, either table could be the parent.
            mirrors = values.n_unique() == values.height >= keys.height
            if len(is_there) and is_there.mean() >= 0.95 and not mirrors:
                why = f"Named like that key; {is_there.mean():.0%} of its values are there."
                findings.add_link(Link(child, key, parent, key), why)


def _is_named_as_composite_key(findings: Findings, table: str, key: tuple[str, ...]) -> bool:
    linked = {column for link in findings.links(table) for column in link.columns}
    # Two tables that merely pair the same parents do not refer to each other.
    own = [column for column in key if column not in linked]
    if len(key) < 2 or not own:
        return False
    return all(key_name(column).marker or has_word(column, _COUNTERS) for column in own)


def _holds(findings: Findings, table: str, key: tuple[str, ...]) -> bool:
    return set(key) <= set(findings.key_candidates(table))

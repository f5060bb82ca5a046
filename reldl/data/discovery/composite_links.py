"""Finding links of several columns, such as a return's order and line number."""

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import key_name
from reldl.data.discovery.words import has_word, vocabulary
from reldl.data.schema import Link
from reldl.data.snapshot.keys import NULL, find_rows

_COUNTERS = vocabulary("line seq sequence position version")


def find_composite_links(findings: Findings, undeclared: list[str]) -> None:
    """Link the `undeclared` tables to any table whose whole key they hold under the same names."""
    for parent, frame in findings.frames.items():
        key = findings.entries[parent].get("primary_key", tuple(frame.columns[:2]))
        linked = {column for link in findings.links(parent) for column in link.columns}
        # Two tables that merely pair the same parents do not refer to each other.
        own = [column for column in key if column not in linked]
        if len(key) < 2 or not own or not all(key_name(x).marker or has_word(x, _COUNTERS) for x in own):
            continue
        keys = frame[list(key)]
        children = [x for x in undeclared if x != parent and set(key) <= set(findings.key_candidates(x))]
        if (
            not children
            or not set(key) <= set(findings.key_candidates(parent))
            or keys.n_unique() < keys.height
        ):
            continue
        for child in children:
            values = findings.frames[child][list(key)]
            rows = find_rows(values, keys)
            found = rows[rows != NULL] >= 0
            mirrors = values.n_unique() == values.height >= keys.height
            if len(found) and found.mean() >= 0.95 and not mirrors:
                why = f"Named like that key; {found.mean():.0%} of its values are there."
                findings.add_link(Link(child, key, parent, key), why)

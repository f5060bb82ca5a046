"""Finding primary keys where none is declared."""

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import SERIAL, Match, abbreviates, key_name, match_table
from reldl.data.discovery.key_values import is_unique
from reldl.data.discovery.words import akin, names_entities, noun, table_words

_FIRST, _AKIN, _OWN = 1, 2, 3
_WHY = {
    _FIRST: "the first column, named as a key",
    _AKIN: "named like its table",
    _OWN: "named as its table's key",
}


def find_primary_keys(findings: Findings) -> list[str]:
    """Give a key to each table that shows one. Returns all the tables that had none declared."""
    undeclared = [name for name in findings.frames if "primary_key" not in findings.entries[name]]
    for name in undeclared:
        frame = findings.frames[name]
        ranks = {column: _rank(findings, name, column) for column in findings.key_candidates(name)}
        named = sorted(filter(ranks.get, ranks), key=lambda x: (-ranks[x], key_name(x).marker not in SERIAL))
        unique = [x for x in named if (ranks[x] == _OWN or not frame[x].has_nulls()) and is_unique(frame[x])]
        if unique:
            findings.set_key(name, (unique[0],), f"Unique, and {_WHY[ranks[unique[0]]]}.")
        elif named and ranks[named[0]] == _OWN and (names_entities(name) or _is_named(findings, name)):
            # Its duplicates will be reported. Doing without the key would silently lose its links.
            findings.set_key(name, (named[0],), "Named as its table's key.")
        else:
            for link in findings.links_to(name):
                if not link.references and set(link.columns) <= set(frame.columns):
                    findings.set_key(name, link.columns, "A link of the same name points at this table.")
                    break
    return undeclared


def adopt_referenced_keys(findings: Findings, undeclared: list[str]) -> None:
    """The columns by which other tables know a row make a better key than one that nothing uses."""
    for name in undeclared:
        key, links = findings.entries[name].get("primary_key", ()), findings.links_to(name)
        referenced = sorted({link.references or key for link in links})
        if not referenced or key in referenced:
            continue
        # An email address may be referred to, but the id beside it remains the key.
        if not key or key_name(referenced[0][0]).marker:
            for column in key:
                findings.evidence.pop((name, column), None)
            findings.set_key(name, referenced[0], "Unique, and other tables refer to rows by it.")


def adopt_unlinked_keys(findings: Findings, undeclared: list[str]) -> None:
    """`order_items.item_id` might have named products. Once it is known to be no link, it is the key."""
    for name in undeclared:
        linked = {column for link in findings.links(name) for column in link.columns}
        for column in (x for x in findings.key_candidates(name) if x not in linked):
            parts, cells = key_name(column), findings.frames[name][column]
            fits = parts.marker in SERIAL and parts.stem == (noun(name),) and not cells.has_nulls()
            if fits and not findings.entries[name].get("primary_key") and is_unique(cells):
                findings.set_key(name, (column,), f"Unique, and {_WHY[_AKIN]}.")


def _rank(findings: Findings, table: str, column: str) -> int:
    name, nouns, frame = key_name(column), table_words(table), findings.frames[table]
    if name.marker in SERIAL | {"uuid", "guid"} and name.text in ("", "".join(nouns)):
        return _OWN
    is_first, last = column == frame.columns[0], ("", *name.stem)[-1]
    is_short = abbreviates(last, noun(table))
    if not (name.is_keylike or name.stem == nouns or (is_first and is_short)):
        return 0
    # Where orders.customer_id happens to be unique today, it will not be tomorrow.
    if _names_another(findings, table, column) or any(column in x.columns for x in findings.links(table)):
        return 0
    is_akin = name.stem == nouns or not last or akin(last, noun(table)) or is_short
    if is_akin and (is_first or len(name.stem) <= len(nouns)):
        return _AKIN
    return _FIRST if is_first else 0


def _names_another(findings: Findings, table: str, column: str) -> bool:
    claims = {x: (match_table(table, column, x), -len(table_words(x))) for x in findings.frames}
    return any(claim[0] and claim > claims[table] for claim in claims.values())


def _is_named(findings: Findings, table: str) -> bool:
    return bool(findings.links_to(table)) or any(
        key_name(column).marker and match_table(other, column, table) == Match.EXACT
        for other, frame in findings.frames.items()
        if other != table and "foreign_keys" not in findings.entries[other]
        for column in frame.columns
    )

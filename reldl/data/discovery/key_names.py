"""What a column's name says about which table's keys it holds."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property

from reldl.data.discovery.words import (
    IDENTIFIERS,
    MEASURES,
    NATURAL_KEYS,
    akin,
    noun,
    singular,
    table_words,
    vocabulary,
    without_digits,
    words,
)

SERIAL = vocabulary("id key pk fk sk")
_CODE_FIRST = vocabulary("code codice codigo kod")
_JOINED = re.compile(r"(.{3,}?|[^bu](?=id$))(id|key|code|number|num|no)")
_NOT_JOINED = ("paid", "valid", "liquid", "solid", "fluid", "hybrid", "android", "covid", "casino", "latino")
_GENERIC = vocabulary("description entity index label name object record row title type unique value")
_FILLERS = vocabulary("by for from in of to via with")
_OWN_TABLE = vocabulary("ancestor parent predecessor prev previous reply root")
_FOREIGN = vocabulary("ext external legacy old")
_PEOPLE = "account client customer member person player profile user"
_STAFF = "agent employee person staff user worker"
_ROLES = {
    "buyer client customer guest passenger patron payer purchaser shopper subscriber user": _PEOPLE,
    "author by creator editor followee follower friend host owner payee receiver recipient": _PEOPLE,
    "applicant attendee borrower commenter holder lender participant rider visitor voter": _PEOPLE,
    "referred referrer reporter reviewer seller sender": _PEOPLE,
    "agent approver assigned assignee boss by cashier clerk employee manager mentor mgr owner": _STAFF,
    "rep report representative salesman salesperson staff supervisor": _STAFF,
    "article item product sku": "article item product",
    "seller supplier vendor": "merchant seller supplier vendor",
    "branch outlet shop store": "branch outlet shop store",
    "carrier courier shipper": "airline carrier courier shipper",
    "arrival departure dest destination origin": "airport city location port station warehouse",
    "away home loser opponent winner": "club player team",
}


class Match(IntEnum):
    """How plainly a column's name points at a key."""

    NONE = 0
    HINT = 1
    QUALIFIED = 2
    SAME = 3
    EXACT = 4


@dataclass(frozen=True)
class KeyName:
    """`OwnerUserId` is the stem "owner user" and the marker "id"."""

    stem: tuple[str, ...]
    marker: str
    is_amount: bool

    @cached_property
    def text(self) -> str:
        return "".join(self.stem)

    @cached_property
    def without_digits(self) -> tuple[str, ...]:
        return without_digits(self.stem)

    @cached_property
    def core(self) -> tuple[str, ...]:
        return tuple(word for word in self.stem if word not in _FILLERS)

    @property
    def is_keylike(self) -> bool:
        return bool(self.marker) or not NATURAL_KEYS.isdisjoint(self.stem[-1:])


@cache
def key_name(column: str) -> KeyName:
    parts = list(words(column))
    if parts and (joined := _JOINED.fullmatch(parts[-1])) and not parts[-1].endswith(_NOT_JOINED):
        parts[-1:] = joined.groups()
    marker = ""
    marks = [at for at, word in enumerate(parts) if word in IDENTIFIERS and (at > 0 or len(parts) == 1)]
    if marks:
        marker = parts[marks[-1]]
        parts = parts[: marks[0]]
    if len(parts) > 1 and parts[0] in SERIAL | {"cod"}:  # As in id_cliente.
        marker = "id"
        parts = parts[1:]
    elif len(parts) > 1 and parts[0] in _CODE_FIRST:  # As in code_postal.
        marker = "code"
        parts = parts[1:]
    plural = bool(parts) and parts[-1] != singular(parts[-1])
    is_amount = not marker and (plural or not MEASURES.isdisjoint(parts) or "number" in parts)
    # A table's initial, as in o_custkey.
    if len(parts) > 1 and len(parts[0]) <= 2 and parts[0] not in _FILLERS and not parts[1].isdigit():
        parts = parts[1:]
    return KeyName(tuple(map(singular, parts)), marker, is_amount)


def match_table(child: str, column: str, table: str) -> Match:
    """How plainly a column of table `child` names `table`."""
    name = key_name(column)
    stem = name.stem
    nouns = table_words(table)
    whole = _joined(table)
    if child == table and not _OWN_TABLE.isdisjoint(stem) and set(stem) <= {*_OWN_TABLE, *_FILLERS, *nouns}:
        return Match.QUALIFIED
    if _initial(column) == noun(table)[:1]:  # As uid does users.
        return Match.HINT
    if not stem or not nouns or not _FOREIGN.isdisjoint(stem):
        return Match.NONE
    if whole in (name.text, _joined(child) + name.text):
        return Match.EXACT
    if stem[-len(nouns) :] == nouns or (len(stem) == 1 and len(whole) > 3 and name.text.endswith(whole)):
        return Match.QUALIFIED if name.marker else Match.HINT
    if name.without_digits[-len(nouns) :] == nouns:  # As in user1_id.
        return Match.QUALIFIED if name.marker else Match.NONE
    if (
        (len(name.core) == 1 and _resembles(name.core[0], noun(table)))
        or nouns[-len(stem) :] == stem
        or noun(table) in _played_by(stem)
    ):
        return Match.HINT
    return Match.NONE


def match_column(column: str, table: str, key: str) -> Match:
    """How plainly a column names the column `key` of `table`, as `customer_email` does `email`."""
    ours = key_name(column)
    theirs = key_name(key)
    if ours.marker != theirs.marker:
        return Match.NONE
    table_text = _joined(table)
    if ours.text == table_text + theirs.text.removeprefix(table_text):
        return Match.EXACT
    if _GENERIC.issuperset(theirs.stem) or ours.stem[-len(theirs.stem) :] != theirs.stem:
        return Match.NONE
    if ours.stem == theirs.stem:
        return Match.SAME
    return Match.QUALIFIED if ours.marker else Match.NONE


@cache
def _joined(table: str) -> str:
    return "".join(table_words(table))


@cache
def _initial(column: str) -> str | None:
    """The "u" of `uid`."""
    match words(column):
        case (word,) if word[1:] == "id":
            return word[0]
    return None


def _resembles(word: str, table_noun: str) -> bool:
    """As kunde does kunden, a plural of another language, and review does productreview."""
    is_plural = table_noun.startswith(word) and len(table_noun) <= len(word) + 2
    is_part = len(word) > 3 and (is_plural or table_noun.endswith(word))
    return is_part or akin(word, table_noun) or abbreviates(word, table_noun)


def abbreviates(short: str, word: str) -> bool:
    """As cust does customer, and dept department."""
    if not 2 < len(short) < min(6, len(word)):
        return False
    pattern = short[:3] + "".join(f".*{letter}" for letter in short[3:])
    return re.match(pattern, word) is not None


@cache
def hooks(stem: tuple[str, ...]) -> frozenset[str]:
    """Names that match share one of these, which spares comparing every column with every table."""
    return frozenset({word[:3] for word in (*stem, *_played_by(stem))} | {"".join(stem)[-3:]})


def key_hooks(table: str, key: str) -> frozenset[str]:
    """Those of a key, which a column may name by the key itself, by its table, or by that table's initial."""
    return hooks(key_name(key).stem) | hooks(table_words(table)) | {noun(table)[:1]}


@cache
def _played_by(stem: tuple[str, ...]) -> frozenset[str]:
    """The kinds of table whose rows can play the role that a name ends in."""
    core = [word for word in stem if word not in _FILLERS]
    roles = {*stem[-1:], *core[-1:]}
    return vocabulary(" ".join(nouns for names, nouns in _ROLES.items() if roles & vocabulary(names)))

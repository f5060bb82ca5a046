"""Names as words, and the words that hint at what a column or a table is. Hints only: rows decide."""

import re
from collections.abc import Iterable
from functools import cache

_JOINED_TIME = re.compile(
    r"(?<=[a-z]{3})(?<!up)(?<!candi)(?<!vali)(?<!man)(date|datetime|timestamp)(?![a-z])"
)
_PLURALS = {"children": "child", "diagnoses": "diagnosis", "menus": "menu", "people": "person", "skus": "sku"}


@cache
def words(name: str) -> tuple[str, ...]:
    """`OwnerUserID`, `owner_user_id` and `Owner User Id` all give owner, user, id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", _JOINED_TIME.sub(r" \1", spaced.lower())))


@cache
def singular(word: str) -> str:
    """One spelling for a noun and its plural, though not always a word."""
    word = re.sub(r"([^ao]us|ss|ch|sh|x)es$", r"\1", _PLURALS.get(word, word))
    word = re.sub(r"(?<=..[^su])s$", "", word)
    return re.sub(r"(?<=..)ie$", "y", word)


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


@cache
def table_words(name: str) -> tuple[str, ...]:
    """What a table holds: `sales.dim_customers` gives customer."""
    parts = tuple(map(singular, words(name.rpartition(".")[2])))
    plain = tuple(word for word in parts if word not in _DECORATIONS)
    return plain if without_digits(plain) else parts


def without_digits(name: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(word for word in name if not word.isdigit())


@cache
def noun(table: str) -> str:
    """The word that says what each row is: `web_orders_2024` gives order."""
    nouns = without_digits(table_words(table))
    return nouns[-1] if nouns else ""


def has_word(name: str, among: frozenset[str]) -> bool:
    return not among.isdisjoint(words(name))


def akin(first: str, second: str) -> bool:
    """Whether two words share a stem, as shipped, shipment and shipper do."""
    return _stem(first) == _stem(second)


def names_entities(table: str, parents: Iterable[str] = ()) -> bool:
    """Not if one of its `parents` already does: beside `movies`, `watched_movies` holds viewings."""
    taken = {noun(parent) for parent in parents if parent != table}
    return noun(table) in ENTITIES and noun(table) not in taken and not names_details(table)


def names_events(table: str) -> bool:
    is_fact = has_word(table, _FACTS) and not names_entities(table)
    return is_fact or noun(table) in EVENTS or names_details(table)


def names_period(table: str) -> bool:
    """Whether the table is a calendar, whose rows are spans of time."""
    return noun(table) in PERIODS | {"calendar", "date", "time"}


def names_moment(column: str) -> bool:
    """Whether the name ends as only that of a time does. A `total_to_date` is an amount."""
    parts = words(column)
    return not _MOMENTS.isdisjoint(parts[-1:]) and parts[-2:] != ("to", "date")


def names_purchases(table: str) -> bool:
    return noun(table) in _PURCHASES or (
        noun(table) == "header" and not _PURCHASES.isdisjoint(table_words(table))
    )


def names_details(table: str) -> bool:
    """Whether the rows are named as parts of another row, like the lines of an order."""
    is_goods = noun(table) in ("item", "product") and not EVENTS.isdisjoint(table_words(table))
    return is_goods or bool(re.fullmatch("(order|invoice)?(line|lineitem|detail)|orderitem", noun(table)))


@cache
def _stem(word: str) -> str:
    word = {"paid": "pay", "sold": "sale", "sent": "send"}.get(word, singular(word))
    stem = re.sub(r"(?<=...)(ation|ment|ion|ing|ed|er|al|e|y)$", "", word)
    return re.sub(r"(?<=...)er$", "", re.sub(r"(.)\1$", r"\1", stem))


_FACTS = vocabulary("fact fct")
_DECORATIONS = _FACTS | vocabulary("csv d data dataset dim dimension f master raw src stg t tab table tb tbl")
_PURCHASES = vocabulary("basket cart invoice order purchase receipt sale")
_MOMENTS = vocabulary("at date datetime timestamp ts")

IDENTIFIERS = vocabulary("cd code fk guid id key nbr no nr num number pk ref sk uid uuid")
"""Words that end the name of a key."""
NATURAL_KEYS = vocabulary(
    """asin barcode ean email handle iata icao isbn login sku slug ssn symbol ticker upc username vin"""
)
CODES = NATURAL_KEYS | vocabulary(
    """category cd code fax fk guid id key kind mobile phone pk postcode ref sk state status type uid uuid
    zip zipcode"""
)
"""Words that end the name of a number whose size means nothing."""
MEASURES = vocabulary(
    """age amount amt avg balance budget bytes cents cnt cost count days discount distance duration
    elapsed fee height hours income index length level limit max mean min minutes months n num pct percent
    points population price priority qty quantity rank rate rating revenue salary score seq sequence size
    sort spent stock sum tax total units value views volume weight width years"""
)
ENTITIES = vocabulary(
    """account address agent airline airport artist author book branch brand business buyer carrier
    category city client company contact country course customer department device doctor driver employee
    facility film host hotel household location machine manufacturer member merchant movie organisation
    organization patient person player product profile property region restaurant school seller sensor
    shipper shop site sku song staff store student subscriber supplier teacher team track user vehicle
    vendor warehouse"""
)
EVENTS = vocabulary(
    """activity admission appointment basket bet bid bill booking call cart charge claim click comment
    delivery deposit download encounter entry event history impression incident inspection interaction
    invoice log measurement message observation order pageview payment purchase rating reading receipt
    refund rental reservation return review ride sale session shipment ticket trade transaction transfer
    trip txn usage view visit vote withdrawal"""
)

TIME_WORDS = vocabulary(
    """at date datetime day dt epoch on since stamp t time timestamp ts unix until utc when"""
)
PERIODS = vocabulary("day month period quarter season week year yr")
CALENDAR = vocabulary("month period season year yearid yearkey yr")
"""Words for a column whose numbers count years or months."""
BIRTH = vocabulary(
    """bday birth birthday birthyear born built dateofbirth dob established founded manufactured yob
    baujahr födelsedatum geboortedatum geboren geburt geburtsdatum geburtsjahr geburtstag nacimiento naissance
    narození nascimento nascita urodzenia рождения 出生日期 生年月日 생년월일"""
)
INSERTION = vocabulary("added create created createdat creation entered insert inserted")
BEGINNING = vocabulary(
    """began begin booked enrolled from hire hired issued join joined open opened order ordered placed
    posted purchase purchased registered registration requested signed signup since start started
    submitted"""
)
OVERWRITTEN = vocabulary(
    """accessed changed edit edited etl imported ingested last latest load loaded modification modified
    next recent refreshed seen synced update updated updatedat"""
)
LATER = vocabulary(
    """answered approved archived arrival arrived canceled cancellation cancelled checkout churn churned
    close closed closing completed completion confirmed converted deactivated deadline death deleted
    delivered delivery died discharge discharged discontinued dod dropoff due end ended estimated expected
    expiration expire expired expires expiry finish finished fulfilled left login paid processed promised
    refunded removed renewal renewed replied required resolution resolved retired return returned settled
    ship shipped shipping stop terminated termination through thru to until verified"""
)

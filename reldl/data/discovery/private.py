"""Secrets and contact details, known by their values, or by a name that the values bear out."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import cast

import polars as pl

from reldl.data.discovery.key_values import at_most, share_true
from reldl.data.discovery.words import MEASURES, vocabulary, words
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.cells import as_items
from reldl.data.snapshot.keys import exact
from reldl.data.snapshot.moments import is_blank

_MOST_VALUES = 500
_FEW = 0.1
"""The share of distinct values that is enough, if nothing else has their shape."""
_LEAST_CARD = 1e14
_HALF = 0.5
_MOST = 0.8
_ROWS_IN_A_CATEGORY = 5
"""Hashes that each stand on so many rows, on average, are an anonymised category."""
_MOST_LABELS = 12
_PLAIN_WORDS = r"^[\pL ,_-]+$"

_ANY_SHAPE = r"[@:]|.{20}|[0-9].{5}|.{5}[0-9]|[0-9][号丁]"
"""What every private value has, and short words lack."""
_EMAIL = r"[\w.%+'-]+@[\w-]+(\.[\w-]+)*\.\pL{2,}"
_DIGEST = r"^(\\x|0x)?([0-9a-fA-F]{32}|[0-9a-fA-F]{40}|[0-9a-fA-F]{56,128})$"
_BASE64 = r"^[A-Za-z0-9+/_-]{20,}={0,2}$"
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_IP_V4 = rf"^({_OCTET}\.){{3}}{_OCTET}(/\d\d?|:\d+)?$"
_IP_V6 = r"(?i)^(([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|[0-9a-f:]*[0-9a-f]::[0-9a-f:]*|::[0-9a-f:.]+)(/\d+)?$"
_MAC = r"(?i)^([0-9a-f]{2}[:-]){5}[0-9a-f]{2}$"
_CREDENTIAL = (
    r"^(\$(2[abxy]?|[156y]|apr1|argon2i?d?|scrypt|pbkdf2[\w-]*|[PHS])\$\S{8,}"
    r"|(pbkdf2\w*|bcrypt\w*|argon2|scrypt|sha\d+|md5|SCRAM-SHA-256)[$:]\S{16,}|\{S?(SHA\d*|MD5)\}\S{16,}"
    r"|\*[0-9A-F]{40}|(Bearer )?eyJ[\w-]+\.[\w-]+\.[\w-]*|-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*)"
    r"|([sr]k[_-]|gh[opsu]_|github_pat_|glpat-|xox[abps]-|whsec_|AIza)[\w-]{16,}|A[KS]IA[0-9A-Z]{16}"
    r"|\w[\w+]*://[^\s/:@]+:[^\s/@]+@\S+)$"
)
_PHONE = (
    r"^(\+\d([ ()/-]{0,2}\d){7,14}|\+?(1[ .-])?(\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|\(\d{2,5}\) ?\d{3,5}[ -]?\d{3,4}|0[1-9]\d{0,3}[ /]\d(?: ?\d){6,8}|0[1-9]\d{0,2}-\d{3,4}-\d{4}"
    r"|0[1-9](\.\d\d){4})( ?(x|ext\.?) ?\d+)?$"
)
_STREET = (
    r"(?i)^(\d+\pL?,? [^&]{2,30} (street|st|avenue|ave|road|rd|lane|ln|drive|dr|boulevard|blvd|way|court|ct"
    r"|place|pl|parkway|terrace|circle|loop|manor)\b[^&]{0,50}"
    r"|[\pL .-]{0,30}(straße|strasse|str\.|weg|gasse|allee|platz|straat|laan|gracht|gatan|vägen|vej|gade|katu)"
    r" ?\d+\b.{0,40}"
    r"|\d+\pL*,? (rue|avenue|boulevard|chemin|impasse|allée|quai) .{2,60}"
    r"|(calle|c/|avenida|avda\.|av\.|carrera|via|viale|piazza|rua|ul\.|ulica|ул\.|улица) [^\d]{2,40}\d+\b.{0,40}"
    r"|.{0,30}([路街巷]\d+号|\d丁目\d).{0,20})$"
)
_NATIONAL_ID = (
    r"^(\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d|[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]"
    r"|[1-8]\d{5}(19|20)\d\d[01]\d[0-3]\d{4}[\dX]|756\.\d{4}\.\d{4}\.\d\d)$"
)
_MASKED_CARD = r"^(\d{4,6}[ -]?)?([*xX•][ -]?){6,12}\d{4}$"
_SIX_DIGITS = r"^[\pL(+*]{0,6}([ ()./*-]{0,3}\d){6}[\w ()./,;+-]*$"

_ATTRIBUTES = MEASURES | vocabulary(
    """algorithm brand carrier category changed city class confirmed country county district domain enabled
    expired has id is kind method model opt plz policy postal postcode provider region required state status
    strength subject template type valid verified version zip zipcode"""
)
"""Beside such a word, a name such as `phone_brand` or `address_zip` says something about a detail, and is none."""


@dataclass(frozen=True)
class _Sort:
    """One sort of private value."""

    name: str
    named: str
    """A pattern for whole words of a column's name, in lower case and without accents."""
    fits_name: str
    """A pattern that most values have to match, for the name to count."""
    shows: Callable[[pl.Series], bool]
    """Whether the values show it under any name."""
    names_subject: bool = False
    """Whether rows with one value belong to one person or account."""


def _matching(pattern: str, part: float) -> Callable[[pl.Series], bool]:
    return lambda values: share_true(values.str.contains(pattern)) >= part


def _are_cards(values: pl.Series) -> bool:
    digits = values.str.replace_all("[ -]", "")
    numbers = digits.filter(digits.str.contains(r"^[2-6][0-9]{14,18}$"))
    valid = sum(map(_passes_luhn, numbers)) + values.str.contains(_MASKED_CARD).sum()
    return valid >= _HALF * len(values)


def _passes_luhn(number: str) -> bool:
    products = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(number)))
    return sum(sum(divmod(product, 10)) for product in products) % 10 == 0


def _are_ibans(values: pl.Series) -> bool:
    codes = values.str.replace_all(" ", "")
    codes = codes.filter(codes.str.contains(r"^[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}$"))
    numbers = ("".join(str(int(character, 36)) for character in code[4:] + code[:4]) for code in codes)
    return sum(int(number) % 97 == 1 for number in numbers) >= _HALF * len(values)


def _are_ips(values: pl.Series) -> bool:
    """A version such as 2.4.1.0 has the shape of one, but small numbers."""
    are_v4 = values.str.contains(_IP_V4)
    if not values.filter(are_v4).str.contains(r"\d{3}|^10\.0\.").any():
        are_v4 = are_v4 & False
    return share_true(are_v4 | values.str.contains(f"{_IP_V6}|{_MAC}")) >= _MOST


_SORTS = (
    _Sort(
        "passwords or their hashes",
        r"\w*(password|passwd|passwort|kennwort|wachtwoord|losenord|salasana|passphrase|passcode)\w*|pwd|pw"
        r"|pass (hash|word)|contrasena|senha|mot de passe|mdp|haslo|heslo|sifre|пароль|密码|パスワード|비밀번호"
        r"|security answer",
        r"^(?i)(\S{6,}|\pL{3}\S{3,}.*|\S*\pL\S*\d\S*)$",
        _matching(_CREDENTIAL, _FEW),
    ),
    _Sort(
        "secret keys or tokens",
        r"\w*token|secret|salt|apikey|(api|access|auth|private|license|licence|session|encryption) key"
        r"|credentials?|otp|totp|cookie|jwt|токен|密钥|令牌",
        r"^(\S{16,}|\S{2,}(\d\pL|\pL\d|\p{Ll}\p{Lu})\S*|\S*(\d\pL|\pL\d)\S{3,})$",
        lambda values: False,
    ),
    _Sort("security codes", r"cvv|cvc|^pin$|card pin", r"^\d{3,4}$", lambda values: False),
    _Sort(
        "e-mail addresses",
        r"\w*mail\w*|correo|courriel|почта|邮箱|メール",
        rf"^\S+@\S+$|{_DIGEST}",
        _matching(rf"^([^@<]{{0,60}}<)?({_EMAIL}[>,; ]*)+$", _FEW),
        names_subject=True,
    ),
    _Sort(
        "phone numbers",
        r"\w*(phone|telefo[no]|puhelin)\w*|tel|telno|fax|telefax|mobile?|cell|msisdn|handy\w*|movil|celular"
        r"|cellulare|portable|whatsapp|contact (no|number)|телефон\w*|\w*(电话|手机|電話|전화)\w*",
        _SIX_DIGITS,
        _matching(_PHONE, _HALF),
        names_subject=True,
    ),
    _Sort(
        "card or account numbers",
        r"(card|cc|account|acct|acc|routing) ?(number|num|no|nbr|nr)|credit ?card|bank account|iban|pan"
        r"|(konto|karten|rekening) ?(nummer|nr)|num\w* (de )?(cuenta|tarjeta|compte|carte|conta|cartao|conto)"
        r"|номер (карты|счета)|\w*(卡号|账号|口座番号)",
        _SIX_DIGITS,
        lambda values: _are_cards(values) or _are_ibans(values),
        names_subject=True,
    ),
    _Sort(
        "national ids",
        r"ssn|social security|passport|(national|tax|personal)( ?id\w*| number| insurance)|driver\w* licen[cs]e"
        r"|nino|tin|dni|nif|nie|cpf|curp|rut|bsn|pesel|aadhaa?r|personnummer|codice fiscale|steuer ?(id|nummer)"
        r"|паспорт|снилс|инн|身份证\w*",
        rf"{_SIX_DIGITS}|{_NATIONAL_ID}",
        _matching(_NATIONAL_ID, _HALF),
        names_subject=True,
    ),
    _Sort(
        "network addresses",
        r"ip|ipaddr\w*|ipv|remote addr",
        rf"{_IP_V4}|{_IP_V6}|^\d{{8,10}}$|{_DIGEST}",
        _are_ips,
    ),
    _Sort(
        "street addresses",
        r"\w*(address|adresse|strasse)\w*|addr|adres|street|straße|anschrift|direccion|domicilio|calle|endereco"
        r"|logradouro|indirizzo|rue|straat|ulica|адрес|улица|\w*(地址|住所|주소)",
        r"\pL.*\d|\d.*\pL|\pL\S* +\S*\pL|\pL{10}|\p{Han}{5}",
        _matching(_STREET, _HALF),
    ),
)
_RANDOM = _Sort("hashes or tokens", "", "", lambda values: False)


def find_private(column: pl.Series, *, is_key: bool) -> str | None:
    """What the column holds, as in "phone numbers", if that is a secret or a contact detail."""
    sort = _find_sort(column, is_key)
    return sort.name if sort else None


def names_subjects(column: pl.Series) -> bool | None:
    """Whether a private column tells whose each row is, as a card number does. None if it is not private."""
    sort = _find_sort(column, is_key=True)
    return sort.names_subject if sort else None


def _find_sort(column: pl.Series, is_key: bool) -> _Sort | None:
    cells = _comparable_cells(column)
    if cells is None:
        return None
    named = _sorts_named(column.name)
    # Without a name, only a card's many digits can tell a number from an amount.
    if cells.dtype != pl.String and not named and cast(int, cells.max() or 0) < _LEAST_CARD:
        return None
    distinct = cells.unique().cast(pl.String)
    values = at_most(distinct, _MOST_VALUES)
    values = values.filter(~is_blank(values)).str.strip_chars()
    if values.is_empty():
        return None
    is_category = 1 < len(distinct) <= len(cells) / _ROWS_IN_A_CATEGORY
    are_labels = is_category and len(values) <= _MOST_LABELS and values.str.contains(_PLAIN_WORDS).all()
    for sort in named:
        if are_labels and not _ends_name(sort, column.name):
            continue
        if share_true(values.str.contains(sort.fits_name)) >= _HALF:
            return sort
    if "version" in words(column.name) or not values.str.contains(_ANY_SHAPE).any():
        return None
    for sort in _SORTS:
        if sort.shows(values):
            return sort
    return _RANDOM if not is_key and not is_category and _are_random(values) else None


def _comparable_cells(column: pl.Series) -> pl.Series | None:
    """The text or whole numbers in a sample of the column, or None if it holds neither."""
    cells = column[sampled(len(column))]
    if cells.dtype == pl.List:
        cells, _ = as_items(cells)
    cells = exact(cells).drop_nulls()
    return cells if cells.dtype == pl.String or cells.dtype.is_integer() else None


def _are_random(values: pl.Series) -> bool:
    """Digests, or long runs in which letters of both cases and digits alternate as they do in no word."""
    changes = values.str.count_matches(r"\p{Ll}\p{Lu}|\pL\d|\d\pL")
    is_jumbled = values.str.contains(_BASE64) & values.str.contains(r"\p{Ll}\p{Lu}") & (changes >= 5)
    return share_true(values.str.contains(_DIGEST) | is_jumbled) >= _HALF


@cache
def _sorts_named(column: str) -> tuple[_Sort, ...]:
    sorts = []
    for sort in _SORTS:
        rest, count = re.subn(rf"\b({sort.named})\b", " ", _plain_name(column))
        if count and _ATTRIBUTES.isdisjoint(rest.split()):
            sorts.append(sort)
    return tuple(sorts)


def _ends_name(sort: _Sort, column: str) -> bool:
    """`user_password` is a password, while `password_reset` may be a state and `street_lighting` a condition."""
    return bool(re.search(rf"\b({sort.named})$", _plain_name(column)))


def _plain_name(column: str) -> str:
    return " ".join(_without_accents(word) for word in words(column) if not word.isdigit())


def _without_accents(word: str) -> str:
    """Only Latin letters lose theirs: in other scripts a mark makes another letter."""
    bare = "".join(
        letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter)
    )
    bare = bare.replace("ł", "l")
    return bare if bare.isascii() else word

"""The options of a MySQL URL, as PyMySQL's arguments."""

import ssl
from enum import IntEnum
from typing import Any

from sqlalchemy import URL

from reldl_connectors.errors import ConnectorError, listing, unknown


class Mode(IntEnum):
    """MySQL's ssl-mode, from the weakest to the strongest."""

    DISABLED = 0
    PREFERRED = 1
    REQUIRED = 2
    VERIFY_CA = 3
    VERIFY_IDENTITY = 4


# PostgreSQL's words are common in MySQL's URLs too.
_MODES = Mode.__members__ | {
    "DISABLE": Mode.DISABLED,
    "PREFER": Mode.PREFERRED,
    "REQUIRE": Mode.REQUIRED,
    "VERIFY_FULL": Mode.VERIFY_IDENTITY,
}
_TRUTHS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)
# What each switch asks for when it is true, and when it is false.
_SWITCHES = {
    "ssl": (Mode.REQUIRED, Mode.DISABLED),
    "use_ssl": (Mode.REQUIRED, Mode.DISABLED),
    "require_ssl": (Mode.REQUIRED, None),
    "ssl_disabled": (Mode.DISABLED, None),
    "ssl_verify_cert": (Mode.VERIFY_CA, None),
    "ssl_verify_identity": (Mode.VERIFY_IDENTITY, None),
    "ssl_verify_server_cert": (Mode.VERIFY_IDENTITY, None),
    "ssl_check_hostname": (Mode.VERIFY_IDENTITY, None),
}
_TLS_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_TLS_DETAILS = (
    "ssl_ca",
    "ssl_capath",
    "ssl_cert",
    "ssl_key",
    "ssl_key_password",
    "ssl_cipher",
    "tls_version",
)
# The server converts every column to the connection's character set, and only utf8mb4 holds all text.
_OVERRULED = ("charset", "collation", "use_unicode")
_FOR_THE_DRIVER = (
    *("user", "password", "passwd", "host", "port", "unix_socket", "database", "db", "bind_address"),
    *("connect_timeout", "read_timeout", "write_timeout", "read_default_file", "read_default_group"),
    *("init_command", "sql_mode", "autocommit", "client_flag", "local_infile", "max_allowed_packet"),
    *("binary_prefix", "program_name", "server_public_key"),
)
_OPTIONS = ("ssl_mode", *_SWITCHES, *_TLS_DETAILS, *_OVERRULED, *_FOR_THE_DRIVER)


def for_pymysql(url: URL) -> tuple[URL, dict[str, Any]]:
    """The URL with only the options that the driver reads rightly, and the arguments that replace the rest."""
    known = {_plain(option): option for option in _OPTIONS}
    options: dict[str, str] = {}
    for written, values in url.normalized_query.items():
        if _plain(written) not in known:
            raise unknown("option", written, _OPTIONS, "a MySQL URL")
        option = known[_plain(written)]
        if len({*values, options.get(option, values[0])}) > 1:
            raise ConnectorError(f"The URL gives {option} twice. Keep one.")
        options[option] = values[0]
    # SQLAlchemy's ssl_ca also checks the host's name, which MySQL's own ssl-ca does not.
    says_how = options.keys() & {"ssl_mode", "ssl_check_hostname", "ssl_verify_identity"}
    if url.query.keys() & {"ssl_ca", "ssl_capath"} and not says_how:
        options["ssl_check_hostname"] = "true"
    passed_on = {option: value for option, value in options.items() if option in _FOR_THE_DRIVER}
    return url.set(query=passed_on), {"charset": "utf8mb4", **_tls_arguments(options)}


def _plain(option: str) -> str:
    """Clients write ssl-mode, ssl_mode, sslmode and sslMode."""
    return option.lower().replace("-", "").replace("_", "")


def _tls_arguments(options: dict[str, str]) -> dict[str, Any]:
    asked = _modes_asked(options)
    mode = max(asked, default=Mode.PREFERRED)
    if Mode.DISABLED in asked and mode != Mode.DISABLED:
        raise ConnectorError("The URL both turns TLS off and asks for it. Remove one of those options.")
    if mode == Mode.DISABLED:
        return {"ssl_disabled": True}
    if mode == Mode.PREFERRED:
        return {}  # The driver's default.
    return {"ssl": _context(mode, options)}


def _modes_asked(options: dict[str, str]) -> set[Mode]:
    asked: set[Mode | None] = set()
    if "ssl_mode" in options:
        word = options["ssl_mode"].upper().replace("-", "_")
        if word not in _MODES:
            raise ConnectorError(f"The URL's ssl-mode must be one of {listing(Mode.__members__)}.")
        asked.add(_MODES[word])
    for switch in options.keys() & _SWITCHES.keys():
        truth = _TRUTHS.get(options[switch].lower())
        if truth is None:
            raise ConnectorError(f"The URL's {switch} must be true or false. Or use ssl-mode instead.")
        if_true, if_false = _SWITCHES[switch]
        asked.add(if_true if truth else if_false)
    if Mode.DISABLED not in asked:
        if options.keys() & {"ssl_ca", "ssl_capath"}:
            asked.add(Mode.VERIFY_CA)
        if options.keys() & _TLS_DETAILS:
            asked.add(Mode.REQUIRED)
    return {mode for mode in asked if mode is not None}


def _context(mode: Mode, options: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.get("ssl_ca"), capath=options.get("ssl_capath"))
        if "ssl_cert" in options:
            password = options.get("ssl_key_password", "")  # Without one, OpenSSL would prompt for it.
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"), password)
        if "ssl_cipher" in options:
            context.set_ciphers(options["ssl_cipher"])
    except OSError as error:
        raise ConnectorError(f"Check the URL's ssl-ca, ssl-cert, ssl-key and ssl-cipher: {error}") from None
    # The certificates that MySQL makes for itself fail the strict checks.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = mode == Mode.VERIFY_IDENTITY
    context.verify_mode = ssl.CERT_REQUIRED if mode >= Mode.VERIFY_CA else ssl.CERT_NONE
    if "tls_version" in options:
        allowed = [version for name, version in _TLS_VERSIONS.items() if name in options["tls_version"]]
        if not allowed:
            raise ConnectorError(f"The URL's tls-version must name one of {listing(_TLS_VERSIONS)}.")
        context.minimum_version = min(allowed)
        context.maximum_version = max(allowed)
    return context

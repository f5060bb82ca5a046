"""Database URLs, and keeping their passwords out of sight."""

import re
from contextlib import suppress
from importlib.util import find_spec
from urllib.parse import quote, quote_plus

from sqlalchemy import URL, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from reldl_connectors.errors import ConnectorError, explained

_FAMILIES = {"postgres": "postgresql", "mariadb": "mysql"}
_DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql"}
_SECRET_OPTION = re.compile("pass|pwd|secret|token|key|credential|odbc_connect", re.IGNORECASE)
_PLACE = re.compile(
    "host(addr)?|port|server|dsn|unix_socket|service(_name)?|db(name)?|database|catalog|schema|options|user|role",
    re.IGNORECASE,
)
_PORTS = {"postgresql": 5432, "mysql": 3306}
_CONNECT_SECONDS = "10"


def parse(text: str) -> URL:
    """The URL is never quoted back: in a malformed one, any part may be the password."""
    url = None
    with suppress(ArgumentError, ValueError):
        url = make_url(text.strip())
    # An unescaped @ leaves the rest of the password in the host or the database, which messages show.
    spilt = url and url.password and (text.count("@") > 1 + (url.username or "").count("@"))
    if url is None or spilt or re.search(r"/.*\?\w+=", url.password or ""):
        raise ConnectorError(
            "Cannot read the URL. Write it as engine://user:password@host:port/database, "
            "with any other @ as %40 and any % as %25."
        )
    return url


def family(database: URL | Engine) -> str:
    """The engine's name, with its aliases folded together."""
    name = database.dialect.name if isinstance(database, Engine) else database.get_backend_name()
    return _FAMILIES.get(name, name)


def url_of(database: URL | Engine) -> URL:
    return database.url if isinstance(database, Engine) else database


def display(database: URL | Engine) -> str:
    """Without the password, and without the options, where others may hide."""
    url = url_of(database)
    return str(URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database))


def place(database: URL | Engine) -> str:
    """The user, the server and the database, with the options that can choose among them."""
    url = url_of(database)
    options = {key: values for key, values in url.normalized_query.items() if _PLACE.fullmatch(key)}
    odbc = [part.split("=", 1) for x in url.normalized_query.get("odbc_connect", ()) for part in x.split(";")]
    options |= {key: tuple(values) for key, *values in odbc if _PLACE.fullmatch(key.strip())}
    port = url.port or _PORTS.get(family(database))
    return repr((family(database), url.username, url.host, port, url.database, sorted(options.items())))


def secrets(database: URL | Engine) -> tuple[str, ...]:
    """Every spelling in which a driver might repeat a secret."""
    url = url_of(database)
    found = [x for key, values in url.normalized_query.items() if _SECRET_OPTION.search(key) for x in values]
    found += [x for option in found for x in re.findall(r"(?i)(?:pwd|password)=\{?([^;}]+)", option)]
    found.append(str(url.password or ""))
    return tuple({x for plain in found if plain for x in (plain, quote(plain, safe=""), quote_plus(plain))})


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ConnectorError(f"The driver {module} is not installed. Run: pip install 'reldl[{extra}]'")


def with_timeout(url: URL) -> URL:
    """By default, libpq waits minutes for a host that does not answer."""
    return url.update_query_dict({"connect_timeout": _CONNECT_SECONDS, **url.query})


def engine_for(database: URL | Engine) -> Engine:
    """The user's own Engine, or one that keeps no connection open."""
    if isinstance(database, Engine):
        return database
    name, url = family(database), database
    if name in _DRIVERS:
        require(_DRIVERS[name], extra=name)
        url = with_timeout(url.set(drivername=f"{name}+{_DRIVERS[name]}"))
    with explained(f"Cannot use {display(url)}", secrets(url)):
        try:
            return create_engine(url, poolclass=NullPool, hide_parameters=True)
        except NoSuchModuleError:
            raise ConnectorError(
                f"No SQLAlchemy dialect for {url.drivername!r} is installed. Install one, or correct the "
                "URL: postgresql, mysql, mariadb, sqlite and duckdb need none."
            ) from None
        except ImportError as error:
            raise ConnectorError(
                f"The driver {error.name} for {name} is missing. Install it with pip."
            ) from None

"""Database URLs, and keeping their passwords out of sight."""

import re
from contextlib import closing, suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote, quote_plus

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from reldl_connectors.errors import ConnectorError, explained
from reldl_connectors.mysql_options import for_pymysql
from reldl_connectors.passwords import is_secret_option, odbc_passwords

_FAMILIES = {"postgres": "postgresql", "mariadb": "mysql"}
_DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql"}
_POSTGRESQL_PACKAGES = 'adbc-driver-postgresql "psycopg[binary]"'
_PACKAGES = {
    "adbc_driver_postgresql": _POSTGRESQL_PACKAGES,
    "psycopg": _POSTGRESQL_PACKAGES,
    "pymysql": "pymysql",
}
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
    for connection_string in url.normalized_query.get("odbc_connect", ()):
        for setting in connection_string.split(";"):
            key, *value = setting.split("=", 1)
            if _PLACE.fullmatch(key.strip()):
                options[key] = tuple(value)
    port = url.port or _PORTS.get(family(database))
    return repr((family(database), url.username, url.host, port, url.database, sorted(options.items())))


def secrets(database: URL | Engine) -> tuple[str, ...]:
    """Every spelling in which a driver might repeat a secret."""
    url = url_of(database)
    plain = [str(url.password or "")]
    for name, values in url.normalized_query.items():
        if is_secret_option(name):
            for value in values:
                plain += [value, *odbc_passwords(value)]
    spellings = set()
    for secret in filter(None, plain):
        spellings |= {secret, quote(secret, safe=""), quote_plus(secret)}
    return tuple(spellings)


def require(module: str) -> None:
    if find_spec(module) is None:
        raise ConnectorError(f"The driver {module} is not installed. Run: pip install {_PACKAGES[module]}")


def with_timeout(url: URL) -> URL:
    """By default, libpq waits minutes for a host that does not answer."""
    return url.update_query_dict({"connect_timeout": _CONNECT_SECONDS, **url.query})


def engine_for(database: URL | Engine) -> Engine:
    """The user's own Engine, or one that keeps no connection open. Text travels through either as UTF-8."""
    if isinstance(database, Engine):
        return _speaking_utf8(database)
    name = family(database)
    url = database
    if name in _DRIVERS:
        require(_DRIVERS[name])
        url = with_timeout(url.set(drivername=f"{name}+{_DRIVERS[name]}"))
    with explained(f"Cannot use {display(url)}", secrets(url)):
        arguments: dict[str, Any] = {}
        if name == "mysql":
            url, arguments = for_pymysql(url)
        elif name == "postgresql":
            # Behind a pooler, a prepared statement stays on a connection that the next client gets.
            arguments = {"prepare_threshold": None, "client_encoding": "UTF8"}
        try:
            return create_engine(url, poolclass=NullPool, hide_parameters=True, connect_args=arguments)
        except NoSuchModuleError:
            raise ConnectorError(
                f"No SQLAlchemy dialect for {url.drivername!r} is installed. Install one, or correct the "
                "URL: postgresql, mysql, mariadb, sqlite and duckdb need none."
            ) from None
        except ImportError as error:
            raise ConnectorError(
                f"The driver {error.name} for {name} is missing. Install it with pip."
            ) from None


def _speaking_utf8(engine: Engine) -> Engine:
    """An Engine on the same pool. A connection whose encoding it changes is replaced before its next use."""
    switch = {"mysql": _switch_mysql, "postgresql": _switch_postgresql}.get(family(engine))
    if switch is None:
        return engine
    proxy = engine.execution_options()
    event.listen(proxy, "engine_connect", switch)
    return proxy


def _switch_mysql(connection: Connection) -> None:
    driver: Any = connection.connection.dbapi_connection
    connection.connection.invalidate(soft=True)
    # PyMySQL and mysqlclient have the first, and Oracle's driver the second. MariaDB's knows only utf8mb4.
    for method in ("set_character_set", "set_charset_collation"):
        if hasattr(driver, method):
            getattr(driver, method)("utf8mb4")
            return


def _switch_postgresql(connection: Connection) -> None:
    driver: Any = connection.connection.dbapi_connection
    with closing(driver.cursor()) as cursor:
        cursor.execute("SHOW client_encoding")
        if cursor.fetchone()[0] != "UTF8":
            connection.connection.invalidate(soft=True)
            if hasattr(driver, "set_client_encoding"):  # psycopg2 does not notice a SET.
                driver.set_client_encoding("UTF8")
            else:
                cursor.execute("SET client_encoding = 'UTF8'")
    driver.commit()

"""Real PostgreSQL and MariaDB servers, started on loopback from a temporary folder.

Tests that need one are skipped where it is not installed, and fail if RELDL_REQUIRE_SERVERS=1.
"""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import pytest
import sqlalchemy as sa

PASSWORD = "s3cr3t p@ss/w%rd"
"""Of every role. It needs escaping in a URL, as real ones do."""
_START_SECONDS = 90


@dataclass(frozen=True)
class Server:
    admin: sa.URL

    def url(self, database: str, user: str | None = None, password: str = PASSWORD) -> str:
        """As a user would type it: with no driver."""
        url = self.admin.set(self.admin.get_backend_name(), user, password, database=database)
        return url.render_as_string(hide_password=False)

    def engine(self, database: str | None = None, **options: Any) -> sa.Engine:
        return sa.create_engine(self.admin.set(database=database), **{"poolclass": sa.NullPool, **options})

    def run(self, database: str | None, *statements: str) -> list[tuple[Any, ...]]:
        """Commit each statement as the administrator, and return the last one's rows."""
        with self.engine(database, isolation_level="AUTOCOMMIT").connect() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            return [tuple(row) for row in result] if result.returns_rows else []

    def create_database(self) -> str:
        name = f"db_{uuid4().hex[:12]}"
        self.run(None, f"CREATE DATABASE {name}")
        return name


@pytest.fixture(scope="session")
def postgresql_server() -> Iterator[Server]:
    with postgresql() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server() -> Iterator[Server]:
    with mariadb() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer_server(postgresql_server: Server) -> Iterator[Server]:
    """`postgresql_server` through a pooler in transaction mode, whose clients all share one connection."""
    pooler = _program("pgbouncer", "pgbouncer", Path("/usr/sbin"))
    with _home("postgres") as (home, owner):
        port = _free_port()
        settings = [
            "[databases]",
            f"* = host=127.0.0.1 port={postgresql_server.admin.port}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {port}",
            "unix_socket_dir =",
            "auth_type = plain",
            "auth_file = users",
            "pool_mode = transaction",
            "default_pool_size = 1",
        ]
        for name, text in {"users": f'"admin" "{PASSWORD}"', "settings": "\n".join(settings)}.items():
            (home / name).write_text(text + "\n")
            (home / name).chmod(0o644)
        admin = postgresql_server.admin.set(port=port)
        with _serving([pooler, "settings"], owner, admin, stop=signal.SIGKILL) as server:
            yield server


@contextmanager
def postgresql() -> Iterator[Server]:
    initdb = _program(
        "initdb", "postgresql", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    )
    with _home("postgres") as (home, owner):
        (home / "password").write_text(PASSWORD)
        (home / "password").chmod(0o644)
        setup = ["-D", "data", "-U", "admin", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8"]
        subprocess.run([initdb, *setup, "--no-sync", "--no-locale"], check=True, capture_output=True, **owner)
        port = _free_port()
        command = [initdb.resolve().with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port)]
        # A zone other than UTC shows up any reader that depends on the server's.
        command += ["-F", "-k", "", "-c", "timezone=America/New_York"]
        admin = sa.URL.create("postgresql+psycopg", "admin", PASSWORD, "127.0.0.1", port, "postgres")
        with _serving(command, owner, admin, stop=signal.SIGQUIT) as server:
            yield server


@contextmanager
def mariadb() -> Iterator[Server]:
    daemon = _program("mariadbd", "mariadb-server", Path("/usr/sbin"))
    with _home("mysql") as (home, owner):
        options = ["--no-defaults", f"--datadir={home}/data", f"--tmpdir={home}", "--innodb-log-file-size=8M"]
        options += ["--innodb-flush-log-at-trx-commit=0", "--debug-no-sync", "--skip-name-resolve"]
        install = _program("mariadb-install-db", "mariadb-server")
        subprocess.run([install, *options, "--skip-test-db"], check=True, capture_output=True, **owner)
        (home / "init.sql").write_text(
            f"GRANT ALL ON *.* TO admin IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;"
        )
        (home / "init.sql").chmod(0o644)
        port = _free_port()
        command = [daemon, *options, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={home}/socket"]
        command += [f"--init-file={home}/init.sql", "--default-time-zone=-05:00"]
        command += ["--character-set-server=utf8mb4"]
        admin = sa.URL.create("mysql+pymysql", "admin", PASSWORD, "127.0.0.1", port, "mysql")
        with _serving(command, owner, admin, stop=signal.SIGKILL) as server:
            yield server


def _program(name: str, package: str, *folders: Path) -> Path:
    if found := shutil.which(name, path=os.pathsep.join([*map(str, folders), *os.get_exec_path()])):
        return Path(found)
    reason = f"{name} is not installed (apt-get install {package})"
    if os.environ.get("RELDL_REQUIRE_SERVERS") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@contextmanager
def _home(account: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A folder, and the options that run a program in it. Servers refuse to run as root."""
    with tempfile.TemporaryDirectory(prefix="reldl-") as folder:
        owner: dict[str, Any] = {"cwd": folder}
        if os.geteuid() == 0:
            shutil.chown(folder, account, account)
            owner |= {"user": account, "group": account, "extra_groups": []}
        yield Path(folder), owner


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _serving(command: list[Any], owner: dict[str, Any], admin: sa.URL, stop: int) -> Iterator[Server]:
    log, server = Path(owner["cwd"], "log"), Server(admin)
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, **owner) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield server
        finally:
            process.send_signal(stop)


def _answers(server: Server) -> bool:
    try:
        return bool(server.run(None, "SELECT 1"))
    except sa.exc.OperationalError:
        return False

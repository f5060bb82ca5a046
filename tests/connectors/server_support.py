"""Roles, and a value of each type, for the tests that need a server."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import uuid4

from tests.servers import PASSWORD

UUID = "6ccd780c-baba-1026-9564-5b8c656024db"
LAST = datetime(9999, 12, 31)
NOON = datetime(2024, 3, 1, 12, 0, 0, 5)


POSTGRESQL_TYPES = {
    "numeric(30, 0)": {"'100000000000000000001'": Decimal(10**20 + 1), "'NaN'": None},
    "numeric(10, 2)": {"1.5": Decimal("1.50"), "-0.01": Decimal("-0.01")},
    "numeric": {"9007199254740993": 2**53 + 1, "1.00": 1},
    "decimal": {"1.25": 1.25, "'Infinity'": float("inf")},
    "numeric(60, 0)": {"1e50": str(10**50), "1": "1"},
    "money": {"'1234.5'": 1234.5},
    "mood": {"'glad'": "glad"},
    "moment": {"'infinity'": LAST, "'2024-03-01'": datetime(2024, 3, 1)},
    "timestamp(6)": {f"'{NOON}'": NOON, "'-infinity'": datetime.min},
    "timestamptz": {
        "'2024-03-01 23:30-05'": datetime(2024, 3, 2, 4, 30, tzinfo=UTC),
        "'infinity'": LAST.replace(tzinfo=UTC),
    },
    "date": {"'9999-12-31'": date.max, "'0044-03-15 BC'": date.min},
    "time": {"'12:30'": time(12, 30), "'24:00'": None},
    "interval": {"'1 month 2 hours'": timedelta(days=30, hours=2), "'178000000 years'": None},
    "int[]": {"'{1,NULL}'": [1, None], "'{{1,2},{3,4}}'": [1, 2, 3, 4]},
    "mood[]": {"'{glad}'": ["glad"], "'{}'": []},
    "numeric(5, 2)[]": {"'{1.5}'": [1.5]},
    "jsonb": {"""'{"a": 1}'""": '{"a": 1}'},
    "uuid": {f"'{UUID}'": UUID},
    "bytea": {r"'\x00ff'": b"\x00\xff"},
    "char(5)": {"'ab'": "ab"},
    "point": {"'(1,2)'": "(1,2)"},
    "boolean": {"true": True},
}


MARIADB_TYPES = {
    "BIGINT UNSIGNED": {"18446744073709551615": 2**64 - 1, "1": 1},
    "INT(5) ZEROFILL": {"7": 7},
    "DECIMAL(30, 0)": {"100000000000000000001": Decimal(10**20 + 1)},
    "DECIMAL(65, 2)": {"1.25": 1.25},
    "FLOAT": {"1234567": 1234567.0},
    "DATETIME(6)": {f"'{NOON}'": NOON, "'0000-00-00'": None},
    "TIMESTAMP NULL": {"'2024-03-02 04:30'": datetime(2024, 3, 2, 4, 30, tzinfo=UTC), "0": None},
    "DATE": {"'9999-12-31'": date.max, "'2024-00-15'": None},
    "TIME": {"'-100:30:00'": -timedelta(hours=100, minutes=30)},
    "YEAR": {"2024": 2024, "0": None},
    "BIT(3)": {"b'101'": 5},
    "ENUM('glad', 'sad')": {"'sad'": "sad"},
    "SET('a', 'b')": {"'a,b'": "a,b"},
    "JSON": {"""'{"a": 1}'""": '{"a": 1}'},
    "UUID": {f"'{UUID}'": UUID},
    "INET6": {"'::1'": "::1"},
    "BLOB": {"x'00ff'": b"\x00\xff"},
    "VARCHAR(9) CHARACTER SET latin1": {"'Zoë'": "Zoë"},
}


def is_postgresql(server):
    return server.admin.get_backend_name() == "postgresql"


def create_role(server):
    role = f"role_{uuid4().hex[:8]}"
    server.run(
        None, f"CREATE USER {role} {'PASSWORD' if is_postgresql(server) else 'IDENTIFIED BY'} '{PASSWORD}'"
    )
    return role

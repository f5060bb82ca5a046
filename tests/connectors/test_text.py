"""Text arrives as the database holds it, and what cannot be decoded is missing and counted."""

import polars as pl
import pytest
import sqlalchemy as sa

from reldl_connectors import urls
from tests.connectors.support import create, load, values

TEXT = "Zoë € 漢 🙂"


def load_with_warning(source, counts):
    with pytest.warns(UserWarning, match=f"Table 't' .* missing: {counts}\\.") as heard:
        frame = load(source)["t"]
    assert len(heard) == 1
    return frame


def test_sqlite_text_that_is_not_utf8(request, tmp_path):
    database = create("sqlite", request, tmp_path)
    bad = "CAST(x'636166e9' AS TEXT)"
    database.run(
        "CREATE TABLE t (id INT, note TEXT, raw BLOB)",
        f"INSERT INTO t VALUES (1, 'é', NULL), (2, {bad}, x'e9'), (3, {bad}, NULL), (4, 'last', NULL)",
    )
    frame = load_with_warning(database.source, "2 in column 'note'")
    assert frame.rows() == [(1, "é", None), (2, None, b"\xe9"), (3, None, None), (4, "last", None)]


@pytest.mark.parametrize(("encoding", "good"), [("SQL_ASCII", r"\303\251"), ("WIN1252", r"\351")])
def test_postgresql_bytes_that_mean_nothing(encoding, good, postgresql_server):
    name = encoding.lower()
    postgresql_server.run(None, f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    url = postgresql_server.url(name)
    with urls.engine_for(sa.make_url(url)).begin() as connection:
        connection.exec_driver_sql(
            rf"""CREATE TABLE t AS SELECT note, CASE WHEN note != 'a' THEN ARRAY[note] END AS notes
            FROM unnest(ARRAY['a', E'{good}', E'\201', NULL]) AS note; COMMENT ON TABLE t IS E'\201'"""
        )
    for source in (url, postgresql_server.engine(name, client_encoding="WIN1252")):
        frame = load_with_warning(source, "1 in column 'note', 1 in column 'notes'")
        assert values(frame) == {"note": ["a", "é", None, None], "notes": [None, ["é"], [None], None]}


def test_mariadb_bytes_that_mean_nothing(request, tmp_path):
    database = create("mariadb", request, tmp_path)
    database.run(
        "CREATE TABLE t (wide TEXT, narrow TEXT CHARACTER SET cp1250)",
        "INSERT INTO t VALUES ('é', 'č?'), (x'EDA080', x'81')",
    )
    frame = load_with_warning(database.source, "1 in column 'wide', 1 in column 'narrow'")
    assert frame.rows() == [("é", "č?"), (None, None)]


@pytest.mark.parametrize(
    ("engine", "option"),
    [
        ("mariadb", {"charset": "latin1"}),
        ("mariadb", {"charset": "utf8"}),
        ("postgresql", {"client_encoding": "latin1"}),
    ],
)
def test_the_connections_own_encoding_garbles_nothing(engine, option, request):
    server = request.getfixturevalue(f"{engine}_server")
    name = server.create_database()
    server.run(name, "CREATE TABLE 漢 (note TEXT)")
    url = server.admin.set(database=name, query=option)
    own = sa.create_engine(url, pool_size=1)
    for database in (url, own):
        with urls.engine_for(database).begin() as connection:
            connection.execute(sa.text("INSERT INTO 漢 VALUES (:note)"), {"note": TEXT})
    assert server.run(name, "SELECT note FROM 漢") == [(TEXT,)] * 2
    for database in (url, own):
        assert load(database)["漢"].equals(pl.DataFrame({"note": [TEXT] * 2}))
    with own.connect() as connection:
        asked = "SHOW client_encoding" if engine == "postgresql" else "SELECT @@character_set_client"
        assert connection.exec_driver_sql(asked).scalar() in ("LATIN1", "latin1", "utf8mb3")
    own.dispose()

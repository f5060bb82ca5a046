import hashlib

import numpy as np
import polars as pl
import pytest

import reldl
from tests.data.discovery.builders import connect, days, draw, links

DIGESTS = [hashlib.sha1(word).hexdigest() for word in (b"one", b"two")]
BCRYPT = "$2b$12$KIXQ9uZpN0cB7wV1yTqLeOa3fH5mJ8sD2gR4xE6vC1nM0bY7tU9iS"


def kind_of(name, values):
    return connect({"staff": {"id": range(len(values)), name: values}}).schema["staff"].types[name].kind


@pytest.mark.parametrize(
    "values",
    [
        ["ann@example.org", "bo.li@example.co.uk"],
        ["Ann <ann@example.org>", "unknown"],
        [["ann@example.org"], ["bo@example.org", "cy@example.org"]],
        DIGESTS,
        DIGESTS[:1] * 50,
        [BCRYPT, None],
        ["eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbg"] * 2,
        ["q8ZtR2vLx0aPm4KcW7yNb3Hd", "Jf5uT9eXo1sGn6VwB2kQz8Ri"],
        ["+44 20 7946 0018", "+1 202-555-0143"],
        ["(202) 555-0143", "202.555.0177"],
        ["030 12345678", "01 99 00 12 34"],
        [4111111111111111, 5555555555554444],
        ["4111 1111 1111 1111", "**** **** **** 4444"],
        ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432"],
        ["078-05-1120", "219-09-9999"],
        ["192.0.2.17", "198.51.100.4"],
        ["2001:db8::1", "2001:db8::ff00:42"],
        ["47 MySakila Drive", "1411 Elm St, Apt 3"],
        ["Hauptstraße 12", "8 rue des Lilas"],
    ],
)
def test_private_values_are_known_under_any_name(values):
    assert kind_of("x7", values) == "private"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("password", ["hunter", "letmein"]),
        ("user_password", ["hunter", "letmein"] * 10),
        ("PasswordSalt", ["bE3XiWw=", "EjJaC3U="]),
        ("Passwort", ["geheim1", "blume77"]),
        ("contraseña", ["secreto", "abc123"]),
        ("api_key", ["k3j4h5g6", "p0o9i8u7"]),
        ("phone", [2025550143, 2025550177]),
        ("teléfono_cliente", ["612345678", "698765432"]),
        ("HomePhone", ["555-0143", "555-0177"]),
        ("手机号", ["13800138000", "13900139000"]),
        ("account_number", [12345678, 87654321]),
        ("Kontonummer", ["0012345678", "0087654321"]),
        ("NationalIDNumber", [295847284, 245797967]),
        ("AddressLine1", ["Obere Gate 57", "Mataderos 2312"]),
        ("адрес", ["Тверская 7", "Арбат 12"]),
        ("last_ip", ["1.1.1.1", "8.8.8.8"]),
    ],
)
def test_a_name_counts_if_the_values_bear_it_out(name, values):
    assert kind_of(name, values) == "private"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("email_opt_in", ["yes", "no"]),
        ("email", [True, False]),
        ("emails_sent", [3, 1200000]),
        ("phone_brand", ["Nokia 3310", "Pixel"]),
        ("phone", ["Yes", "No phone service"]),
        ("mobile_revenue", [1200000, 3400000]),
        ("channel", ["phone", "email"]),
        ("has_password", ["enabled", "disabled"]),
        ("address_city", ["New York", "San Jose"]),
        ("address_type", ["Main Office", "Home"]),
        ("city", ["St Albans", "Via Reggio"]),
        ("zip", ["01234-5678", "90210-1234"]),
        ("salt", [1.5, 0.2]),
        ("token", ["ETH", "USDC"]),
        ("x7", ["2.4.1.0", "2.5.0.1"]),
        ("app_version", ["120.0.99.109", "121.0.67.85"]),
        ("x7", ["0-306-40615-2", "0-19-852663-6"]),
        ("x7", ["1 Ave & E 15 St", "W 21 St & 6 Ave"]),
        ("x7", DIGESTS * 20),
        ("IP", [612, 87]),
        ("password_reset", ["requested", "completed"] * 10),
        ("street_lighting", ["very dark", "well lit"] * 10),
    ],
)
def test_look_alikes_stay_inputs(name, values):
    assert kind_of(name, values) != "private"


def test_a_declaration_restores_a_private_column():
    tables = {"staff": {"id": [1, 2], "password": DIGESTS, "role": ["a", "b"]}}
    schema = connect(tables).schema
    assert list(schema.inputs("staff")) == ["role"]
    (decision,) = schema.decisions
    assert "password" in connect(tables, schema=decision.declaration).schema.inputs("staff")
    assert connect(tables, schema=schema.to_dict()).schema == schema


@pytest.mark.slow
def test_private_values_link_rows_and_make_labels_but_reach_no_file_or_view(tmp_path):
    emails = ["ann@example.org", "bo@example.org"]
    agents = draw(emails, 400)
    tables = {
        "staff": {"email": emails, "password": DIGESTS, "phone": ["+1 202-555-0143"] * 2, "grade": [1, 2]},
        "tickets": {
            "id": range(400),
            "opened_at": days(range(400)),
            "staff_email": agents,
            "caller_ip": draw(["192.0.2.17", "198.51.100.4"], 400, seed=1),
            "token": draw([BCRYPT], 400),
            "late": (np.array(agents) == emails[0]) ^ (np.arange(400) % 7 == 0),
        },
    }
    db = connect(tables, schema={"tickets": {"ignore": ["token"]}})
    assert links(db.schema) == {"tickets.staff_email -> staff.email"}
    sql = """SELECT id, late FROM tickets JOIN staff ON email = staff_email
        WHERE password != '' AND token != ''"""
    task = reldl.Task(sql, entity="tickets", horizon="1d")
    model = reldl.fit(db, task, model="trees")
    model.save(tmp_path / "model")
    model.report(tmp_path / "report.html")
    explanation = model.explain(db, 300)
    assert "staff" in explanation.rows["table"]
    with pl.Config(fmt_str_lengths=1000, tbl_rows=-1):
        shown = [
            explanation,
            explanation.rows,
            db.schema,
            db.show().html(),
            db.show(task, 300),
            db.audit(task),
        ]
        written = "".join(map(str, shown)).encode() + b"".join(
            path.read_bytes() for path in tmp_path.iterdir()
        )
    for secret in ["example.org", *DIGESTS, "555-0143", "192.0.2", BCRYPT]:
        assert secret[:20].encode() not in written

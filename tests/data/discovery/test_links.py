import uuid

import numpy as np
import polars as pl
import pytest

import reldl
from tests.data.discovery.builders import connect, days, draw, links, shop, sqlite_file

pytestmark = pytest.mark.filterwarnings("ignore:.*named for events")


def test_a_role_name_is_linked_with_its_evidence_and_ids_are_not():
    schema = connect(
        {
            "customers": {"id": [10, 20, 30]},
            "orders": {"id": [1, 2, 3], "buyer": [10, 20, 10], "quantity": [10, 20, 20]},
            "products": {"id": [10, 20, 30]},
            "stores": {"id": [1, 2, 3, 4]},
        }
    ).schema
    assert links(schema) == {"orders.buyer -> customers.id"}
    assert "100% of its distinct values are in customers.id" in schema.evidence["orders", "buyer"]
    assert all(table.primary_key == ("id",) for table in schema)


@pytest.mark.parametrize(
    ("table", "key", "column"),
    [
        ("customers", "id", "customer_id"),
        ("Customers", "ID", "BillToCustomerID"),
        ("categories", "id", "categoryid"),
        ("movies", "movieId", "movieId"),
        ("addresses", "id", "shipping_address_id"),
        ("statuses", "id", "status"),
        ("crm.dim_customers", "customer_sk", "customer_sk"),
        ("olist_sellers_dataset", "seller_id", "seller_id"),
        ("auth_user", "id", "user_id"),
        ("customer", "c_custkey", "o_custkey"),
        ("departments", "dept_no", "dept_no"),
        ("departments", "id", "dept_id"),
        ("customers", "customerNumber", "customerNumber"),
        ("employees", "employeeNumber", "salesRepEmployeeNumber"),
        ("kunden", "kunden_nr", "kunden_nr"),
        ("clientes", "id_cliente", "id_cliente"),
        ("users", "id", "created_by"),
        ("users", "id", "user_id_2"),
        ("users", "id", "user1_id"),
        ("warehouses", "id", "warehouse_id"),
        ("district", "A1", "district_id"),
        ("teams", "id", "home_team_id"),
        ("teams", "id", "team_id_away"),
        ("shippers", "id", "ship_via"),
        ("people", "playerID", "playerID"),
        ("order_types", "id", "type_id"),
    ],
)
def test_naming_styles(table, key, column):
    schema = connect(
        {
            table: {key: range(1, 31), "size": [1.5] * 30},
            "decoys": {"id": range(1, 31)},
            "orders": {"id": range(100), column: draw(range(1, 31), 100)},
        }
    ).schema
    assert links(schema) == {f"orders.{column} -> {table}.{key}"}
    assert schema[table].primary_key == (key,)


@pytest.mark.parametrize(
    "column",
    [
        "rating",
        "status_id",
        "product_type_id",
        "products",
        "num_products",
        "sort_order",
        "order_number",
        "grid",
    ],
)
def test_small_numbers_that_merely_fit_are_no_links(column):
    tables = shop()
    tables["orders"][column] = draw(range(1, 6), 200)
    assert links(connect(tables).schema) == links(connect(shop()).schema)


def test_a_plain_name_with_foreign_values_is_no_link():
    tables = {"customers": {"id": range(50)}, "orders": {"customer_id": draw(range(900, 950), 99)}}
    assert not connect(tables).schema.links


@pytest.mark.parametrize(
    "keys",
    [
        [str(uuid.UUID(int=i * 7919)) for i in range(60)],
        np.random.default_rng(0).choice(10**6, 60, replace=False).tolist(),
    ],
)
def test_values_alone_show_a_link_when_chance_cannot(keys):
    tables = {"things": {"id": keys}, "others": {"id": range(60)}, "uses": {"what": draw(keys, 40)}}
    assert links(connect(tables).schema) == {"uses.what -> things.id"}


@pytest.mark.parametrize(
    ("column", "size", "linked"),
    [("subject_id", 777, True), ("subject_id", 800, True), ("user_id", 777, False)],
)
def test_serial_keys_show_by_where_they_end(column, size, linked):
    tables = {"patients": {"id": range(size)}, "labs": {column: [*range(size)] * 2}}
    assert bool(connect(tables).schema.links) == linked


def test_self_references_cycles_and_two_links_to_one_table():
    tables = {
        "employees": {"id": [1, 2, 3, 4], "reports_to": [None, 1, 1, 2], "team_id": [1, 1, 2, 2]},
        "teams": {"id": [1, 2], "lead_employee_id": [1, 3], "parent_id": [None, 1]},
        "users": {"id": [5, 6, 7]},
        "messages": {"sender": [5, 5, 6], "receiver": [6, 7, 7]},
    }
    assert links(connect(tables).schema) == {
        "employees.reports_to -> employees.id",
        "employees.team_id -> teams.id",
        "teams.lead_employee_id -> employees.id",
        "teams.parent_id -> teams.id",
        "messages.sender -> users.id",
        "messages.receiver -> users.id",
    }


def test_a_link_to_a_unique_column_that_is_not_the_key():
    tables = {
        "customers": {"id": [1, 2, 3], "email": ["a@x", "b@x", "c@x"]},
        "tickets": {"customer_email": ["a@x", "a@x", "c@x"]},
        "orders": {"customer_id": [1, 1, 2], "customer_email": ["a@x", "a@x", "b@x"]},
    }
    schema = connect(tables).schema
    assert links(schema) == {
        "tickets.customer_email -> customers.email",
        "orders.customer_id -> customers.id",
    }
    assert schema["customers"].primary_key == ("id",)


def test_the_key_is_the_column_that_others_refer_to():
    tables = {
        "customers": {"id": [1, 2, 3], "customer_id": [71, 72, 73]},
        "stations": {"callsign": ["KXA", "KXB", "KXC"], "height": [1, 2, 3]},
        "orders": {"customer_id": [71, 71, 73], "callsign": ["KXA", "KXA", "KXB"]},
    }
    schema = connect(tables).schema
    assert [table.primary_key for table in schema] == [("customer_id",), (), ("callsign",)]


def test_a_link_that_happens_to_be_unique_is_no_primary_key():
    schema = connect({"customers": {"id": [1, 2, 3]}, "customer_notes": {"customer_id": [1, 2]}}).schema
    assert schema["customer_notes"].primary_key == ()
    assert links(schema) == {"customer_notes.customer_id -> customers.id"}


def test_a_composite_link_but_none_between_two_pairings():
    tables = {
        "orders": {"id": [1, 2]},
        "products": {"id": [1, 2]},
        "lines": {"order_id": [1, 1, 2], "line_no": [1, 2, 1]},
        "returns": {"order_id": [1], "line_no": [2]},
        "quotes": {"order_id": [1, 1, 2], "product_id": [1, 2, 1]},
        "picks": {"order_id": [1], "product_id": [2]},
    }
    schema = connect(tables).schema
    assert [link.parent for link in schema.links if len(link.columns) > 1] == ["lines"]
    assert schema["lines"].primary_key == ("order_id", "line_no")


def test_only_a_declared_key_with_a_duplicate_is_an_error():
    tables = {"customers": {"id": [1, 2, 2], "age": [5, 6, 7]}, "orders": {"customer_id": [1, 2]}}
    assert connect(tables).schema["customers"].primary_key == ()
    with pytest.raises(reldl.Error, match="'customers' has more than one row with id = 2"):
        connect(tables, schema={"customers": {"primary_key": "id"}}).snapshot()


def test_an_id_that_repeats_in_each_season_is_part_of_the_key():
    seasons = {"year_id": sorted([*range(2001, 2011)] * 6), "team_id": [*"ABCDEF"] * 10}
    teams = {"wins": range(60), **seasons}
    games = {"team_id": draw("ABCDEF", 200), "year_id": draw(range(2001, 2011), 200, seed=1)}
    schema = connect({"teams": teams, "games": games}).schema
    assert schema["teams"].primary_key == ("year_id", "team_id")
    assert "games.year_id+team_id -> teams.year_id+team_id" in links(schema)


def test_two_likely_parents_are_never_guessed_between():
    parents = {"app.users": {"id": range(9)}, "crm.users": {"id": range(9)}}
    with pytest.warns(UserWarning, match=r"app\.users\.id and crm\.users\.id.*foreign_keys"):
        connect({**parents, "logins": {"user_id": [1, 1, 2]}}).snapshot()
    assert links(connect({**parents, "crm.calls": {"user_id": [1, 1]}}).schema) == {
        "crm.calls.user_id -> crm.users.id"
    }
    with pytest.warns(UserWarning, match="is no link until you declare it"):
        assert not connect({**parents, "notes": {"author": draw(range(9), 30)}}).schema.links


def test_declared_links_are_left_alone(tmp_path):
    script = """
        CREATE TABLE users (id INTEGER PRIMARY KEY);
        CREATE TABLE posts (owner INTEGER REFERENCES users, editor_user_id INTEGER);
        CREATE TABLE visits (user_id INTEGER, guest INTEGER);
    """
    path = sqlite_file(tmp_path / "db", script, users=[(1,), (2,)], posts=[(1, 2)], visits=[(1, 2), (2, 1)])
    assert links(reldl.connect(path).schema) == {"posts.owner -> users.id", "visits.user_id -> users.id"}


def test_the_schema_depends_on_neither_row_order_nor_key_storage():
    frames = {name: pl.DataFrame(columns) for name, columns in shop().items()}
    shuffled = {name: frame.sample(fraction=1, shuffle=True, seed=1) for name, frame in frames.items()}
    shuffled["orders"] = shuffled["orders"].cast({"customer_id": pl.Float64})
    shuffled["lines"] = shuffled["lines"].cast({"order_id": pl.String})
    assert reldl.connect(shuffled).schema == reldl.connect(frames).schema


@pytest.mark.slow
def test_300_tables_and_1000_columns():
    names = [f"t{i}" for i in range(300)]
    tables = {
        name: {"id": range(20), f"{parent}_id": draw(range(20), 20), "level": range(20)}
        for name, parent in zip(names[1:], names, strict=False)
    }
    tables[names[0]] = {"id": range(20), "at": days(range(20)), **{f"c{i}": [i % 7] * 20 for i in range(998)}}
    db = connect(tables)
    assert [link.parent for link in db.schema["t299"].links] == ["t298"]
    assert len(db.schema.links) == 299
    assert set(db.snapshot().times("t299")) <= set(db.snapshot().times("t0"))
    assert len(db.schema.inputs(names[0])) == 998


@pytest.mark.parametrize(
    ("parent", "key", "column"),
    [
        ("users", "uid", "uid"),
        ("posts", "pid", "pid"),
        ("posts", "id", "pid"),
        ("shop_productreview", "id", "review_id"),
        ("kunden", "id", "kunde_id"),
        ("people", "id", "borrower"),
    ],
)
def test_initials_compounds_and_foreign_plurals_in_a_tiny_database(parent, key, column):
    tables = {parent: {key: [1, 2, 3]}, "tags": {"id": [1, 2, 3]}, "marks": {column: [1, 3, 3, 2]}}
    assert links(connect(tables).schema) == {f"marks.{column} -> {parent}.{key}"}


def test_an_abbreviated_first_column_is_a_key():
    tables = {"accounts": {"acct": [*"ABC"]}, "moves": {"src": [*"AABC"], "dst": [*"BCAA"]}}
    assert links(connect(tables).schema) == {"moves.src -> accounts.acct", "moves.dst -> accounts.acct"}


@pytest.mark.parametrize(("items", "key"), [(range(1000, 1400), ("item_id",)), ([*range(10)] * 40, ())])
def test_a_name_that_hints_at_another_table_is_the_key_if_it_is_no_link(items, key):
    tables = shop()
    tables["order_items"] = {"order_id": tables.pop("lines")["order_id"], "item_id": items}
    schema = connect(tables).schema
    assert schema["order_items"].primary_key == key
    assert ("order_items.item_id -> products.id" in links(schema)) == (not key)


def test_a_round_number_of_keys_only_joins_tables_that_nothing_else_joins():
    tables = {"t1": {"c1": range(1, 201)}, "t2": {"c2": range(1, 601), "c3": [*range(1, 201)] * 3}}
    schema = connect(tables).schema
    assert links(schema) == {"t2.c3 -> t1.c1"}
    assert [table.primary_key for table in schema] == [("c1",), ("c2",)]
    (decision,) = schema.decisions
    assert not connect(tables, schema=decision.declaration).schema.links
    tables["t2"]["t1_id"] = draw(range(1, 201), 600)
    assert links(connect(tables).schema) == {"t2.t1_id -> t1.c1"}


@pytest.mark.parametrize(
    ("values", "linked"),
    [
        (draw(range(1, 238), 2000), True),
        (draw(range(1, 150), 2000), False),
        (np.minimum(np.random.default_rng(0).geometric(0.04, 2000), 237).tolist(), False),
    ],
)
def test_serial_keys_show_under_meaningless_names_but_amounts_do_not(values, linked):
    tables = {"zxq": {"vb": [0.5] * 237, "kk": range(1, 238)}, "wpt": {"hh": values}}
    assert links(connect(tables).schema) == ({"wpt.hh -> zxq.kk"} if linked else set())


def test_values_that_keep_out_of_the_gaps_between_keys_are_a_link():
    keys = [key for key in range(1, 3000) if key % 10 != 3]
    tables = {"t1": {"c1": keys}, "t2": {"c2": draw(keys[:1500], 900), "c3": draw(range(1500), 900)}}
    assert links(connect(tables).schema) == {"t2.c2 -> t1.c1"}


def test_text_keys_link_to_any_unique_column_but_words_do_not():
    codes = [uuid.UUID(int=i * 7919).hex[-12:] + "x" for i in range(30)]
    cities = [f"{first}{last}ton" for first in "BCDFGH" for last in "aeiou"]
    tables = {
        "shops": {"id": range(30), "town": cities, "_row": codes},
        "visits": {"_up": draw(codes, 99)},
        "guests": {"id": range(99), "born_in": draw(cities, 99)},
    }
    schema = connect(tables).schema
    assert links(schema) == {"visits._up -> shops._row"}
    assert schema["shops"].primary_key == ("id",)


def test_a_table_that_only_lists_anothers_ids_is_its_child_and_no_rival():
    ids = range(1000, 1030)
    tables = {
        "cohort": {"subject_id": ids},
        "patients": {"subject_id": ids, "sex": draw("fm", 30)},
        "labs": {"subject_id": draw(ids, 90)},
    }
    assert links(connect(tables).schema) == {
        "cohort.subject_id -> patients.subject_id",
        "labs.subject_id -> patients.subject_id",
    }


def test_a_link_within_a_tenant_and_none_that_repeats_a_simple_one():
    accounts = {"tenant_id": sorted([1, 2, 3] * 20), "id": [*range(20)] * 3}
    logins = {"shop_id": [7] * 90, "id": range(90), "tenant_id": draw([1, 2, 3], 90)}
    logins["account_id"] = draw(range(20), 90, seed=1)
    pages = {"shop_id": [7] * 9, "login_id": range(9)}
    assert links(connect({"accounts": accounts, "logins": logins, "pages": pages}).schema) == {
        "logins.tenant_id+account_id -> accounts.tenant_id+id",
        "pages.login_id -> logins.id",
    }


def test_the_declaration_for_a_doubtful_link_keeps_the_tables_other_links():
    parents = {"app.users": {"id": range(9)}, "crm.users": {"id": range(9)}, "teams": {"id": [1, 2]}}
    tables = {**parents, "logins": {"user_id": [1, 1, 2], "team_id": [1, 2, 2]}}
    with pytest.warns(UserWarning, match="is no link"):
        (decision,) = connect(tables).schema.decisions
    assert links(connect(tables, schema=decision.declaration).schema) == {
        "logins.user_id -> app.users.id",
        "logins.team_id -> teams.id",
    }


def test_a_key_of_three_columns_and_the_key_of_two_within_it():
    courses = {"code_module": [*"AABB"], "code_term": [*"xyxy"]}
    students = {name: values * 5 for name, values in courses.items()} | {
        "id_student": sorted([1, 2, 3, 4, 5] * 4)
    }
    schema = connect({"courses": courses, "students": students, "fees": students}).schema
    assert {(link.child, len(link.columns), link.parent) for link in schema.links} == {
        ("students", 2, "courses"),
        ("fees", 2, "courses"),
        ("fees", 3, "students"),
    }


def test_bytes_and_their_spelling_in_hex_are_no_link_and_no_error():
    ids = [bytes([i, 200, i]) for i in range(20)]
    tables = {"users": {"id": ids}, "logins": {"user_id": [key.hex() for key in ids * 2]}}
    assert not connect(tables).schema.links


@pytest.mark.parametrize(("numbers", "linked"), [([1, 2], False), ([1, 2, 3, 4], True), ([3], True)])
def test_a_tables_own_numbering_is_no_link_to_a_longer_one(numbers, linked):
    def numbered(stays, numbers):
        return {"stay_id": sorted([*range(stays)] * len(numbers)), "seq_num": numbers * stays}

    tables = {"stays": {"id": range(40)}, "codes": numbered(40, [1, 2, 3, 4]), "acts": numbered(20, numbers)}
    assert ("acts.stay_id+seq_num -> codes.stay_id+seq_num" in links(connect(tables).schema)) == linked


def test_row_numbers_of_one_name_link_nothing():
    tables = {
        "squads": {"key_id": range(1, 401), "size": [3, 4] * 200},
        "goals": {"key_id": range(1, 201), "goal_id": [f"G-{i}" for i in range(200)]},
    }
    assert links(connect(tables).schema) == set()

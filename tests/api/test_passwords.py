"""A URL that is given in the wrong place shows its password nowhere."""

import inspect
import traceback
import warnings
from functools import partial

import pytest

import reldl
from reldl import plans
from reldl_connectors.passwords import without_passwords
from tests import shops

PASSWORD = "hunter2-correct-horse-battery-staple"
URL = f"postgresql://me:{PASSWORD}@db.invalid/shop"


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:hunter2@db/shop",
        "'/home/me/postgresql:/me:hunter2@db/shop'",
        r"C:\work\postgresql:\me:hunter2@db\shop",
        "mysql://me@server:hunter2@db",
        "mysql://me:a b@/hunter2@db:3306/shop",
        "mysql://me:12/hunter2@db",
        "`entity` is 'postgresql://me:hunter2. Give a name.",
        "me:hunter2@db/shop",
        "jdbc:postgresql://db/shop?user=me&password=hunter2",
        "host=db password=hunter2 dbname=shop",
        "host=db password = 'a hunter2'",
        "Server=db;Uid=me;Pwd={a;hunter2}",
        "Server=db;Pwd={a}} hunter2}",
        "Server=db;Password=a hunter2;Uid=me",
        'Server=db;Password="a hunter2"',
        r"host=db password='a\'hunter2' user=me",
        "host=db passwd=hunter2",
        "host=db sslpassword=hunter2",
        "MYSQL_PWD=hunter2",
        "me:hunter2@[::1]/shop",
        "postgresql://me:hunter2@[::1]:5432/shop",
        "postgresql://me:ab]/hunter2@db/shop",
        "postgresql://u:/hunter2@db/shop",
    ],
)
def test_a_password_is_found_in_any_spelling(text):
    assert "hunter2" not in without_passwords(text)


@pytest.mark.parametrize(
    "text",
    [
        "Cannot read postgresql://me@db:5432/shop: no role 'me@corp'",
        "Cannot read postgresql://db:5432/shop: refused",
        "Cannot read mysql://me@db: refused",
        "Cannot read mysql://me:***@db/shop: denied for 'me'@'localhost'",
        "Cannot read mysql://me@[::1]:3306/shop: denied for 'me'@'localhost'",
        "Cannot read postgresql://[2001:db8::7]/shop: refused",
        "Cannot write sqlite:///C:/data/shop.db: locked",
        r"Cannot write sqlite:///C:\data\shop.db: locked",
        r"Cannot open C:\data: denied for me@corp",
        "The key 'ann@example.org' at 12:30 is not in the column password_hash.",
    ],
)
def test_other_text_is_left_as_it_is(text):
    assert without_passwords(text) == text


@pytest.fixture(scope="module")
def calls():
    """Each public callable, with arguments that it accepts."""
    db = shops.database(300)
    model = reldl.fit(db, shops.CHURN, model="trees")
    evaluation = model.evaluate()
    scores = model.predict(db)
    key = scores["customer_id"][0]
    found = [
        partial(reldl.connect, source=shops.frames(300)),
        partial(reldl.Task, sql=shops.CHURN.sql, entity="customers", horizon="30d"),
        partial(reldl.Task.from_labels, frame=shops.CHURN.labels(db), entity="customers"),
        partial(reldl.Task.from_column, column="region"),
        partial(reldl.Task.from_file, path="churn.sql"),
        partial(reldl.load, path="churn.reldl"),
        partial(reldl.fit, db=db, task=shops.CHURN, model="trees"),
        partial(reldl.pretrain, db=db, entity="customers"),
        partial(reldl.impute, db=db, column="customers.region"),
        partial(reldl.anomalies, db=db, table="customers"),
        partial(reldl.write, frame=scores, destination="scores.sqlite", table="scores"),
        partial(reldl.synthetic.write_shop, path="shop.sqlite", customers=20),
        partial(db.show, task=shops.CHURN, key=key),
        partial(model.evaluate, db=db),
        partial(model.explain, db=db, key=key),
        partial(model.similar, db=db, key=key),
    ]
    found += [partial(method, db=db, count=2) for method in (model.clusters, model.to_label)]
    found += [
        partial(method, db=db)
        for method in (model.predict, model.features, model.embed, model.feeds, model.drift)
    ]
    alone = [
        reldl.GNN,
        reldl.Trees,
        reldl.Pretrained.load,
        shops.CHURN.labels,
        db.audit,
        db.homophily,
    ]
    alone += [db.schema.save, db.schema.__getitem__, model.save, model.report, model.importance]
    alone += [evaluation.top, evaluation.__getitem__, db.graph().to_pyg]
    alone += [getattr(plans, name) for name in plans.__all__ if name[0].isupper() and name != "Plan"]
    return found + [partial(function) for function in alone]


def shown_by(call):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            shown = repr(call())
        except Exception as error:
            shown = "".join(traceback.format_exception(error))
    return shown + str([warning.message for warning in caught])


@pytest.mark.parametrize("given", [URL, [URL], {URL: URL}], ids=["text", "list", "dict"])
def test_no_argument_echoes_a_password(calls, given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    leaks = []
    for call in calls:
        # A URL belongs in the first two, and the others take any value as true.
        names = inspect.signature(call.func).parameters.keys() - {
            "source",
            "destination",
            "progress",
            "refit",
        }
        for name in sorted(names):
            shown = shown_by(partial(call, **{name: given}))
            if PASSWORD[:5] in shown:
                leaks.append(f"{call.func.__qualname__}({name}=): {shown[-200:]}")
    assert leaks == []
    for path in tmp_path.rglob("*"):
        assert PASSWORD not in str(path)
        assert path.is_dir() or PASSWORD.encode() not in path.read_bytes()

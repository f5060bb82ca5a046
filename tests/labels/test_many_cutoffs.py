import reldl
from reldl import synthetic
from reldl.labels import loading
from tests import shops


def test_sorting_a_large_table_for_its_windows_changes_no_label(monkeypatch):
    monkeypatch.setattr(loading, "_ROW_GROUP", 10)
    shuffled = {name: x.sample(fraction=1, shuffle=True, seed=0) for name, x in shops.frames(300).items()}
    task = reldl.Task(synthetic.CHURN, entity="customers", horizon="30d")
    assert task.labels(reldl.connect(shuffled, schema=shops.SCHEMA)).equals(task.labels(shops.database(300)))

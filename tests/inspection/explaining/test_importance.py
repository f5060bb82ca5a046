import numpy as np
import polars as pl
import pytest
import torch

import reldl
from reldl.features.graph.build import graph_of
from reldl.features.graph.context import Context
from reldl.features.graph.sampler import seed_visits
from reldl.inspection.explaining.origins import InputOrigins
from reldl.utils.times import DAY
from tests.shops import CHURN, churn_model, database


@pytest.mark.parametrize("model", [None, "trees", reldl.GNN(aggregates=0, channels=16, neighbors=(4, 4))])
@pytest.mark.slow
def test_the_planted_cause_ranks_first(model):
    fitted = reldl.fit(database(), CHURN, model=model) if model else churn_model()
    assert fitted.importance().row(0)[:2] == ("order_items", "damaged")
    assert fitted.importance("table")["table"][0] == "order_items"


def test_shares_add_up_and_survive_the_file(tmp_path):
    churn_model().save(tmp_path / "model")
    loaded = reldl.load(tmp_path / "model")
    for by, names in (("table", ["table"]), ("column", ["table", "column"])):
        frame = loaded.importance(by)
        assert frame.columns == [*names, "importance"]
        assert frame["importance"].sum() == pytest.approx(1)
        assert frame["importance"].is_sorted(descending=True)
        assert frame.equals(churn_model().importance(by))


def test_an_unknown_grouping_is_an_error():
    with pytest.raises(reldl.Error, match="Did you mean 'table'"):
        churn_model().importance("tables")


@pytest.mark.parametrize("model", ["trees", reldl.GNN(aggregates=0, channels=16, learning_rate=0.01)])
def test_the_column_behind_any_class_counts_and_noise_does_not(model):
    random = np.random.default_rng(0)
    shape, size = random.choice(["round", "flat"], 1500), random.normal(size=1500)
    kind = np.where(shape == "round", "ball", np.where(size > 0, "table", "tray"))
    things = pl.DataFrame({"id": range(1500), "shape": shape, "size": size, "noise": random.random(1500)})
    labels = pl.DataFrame({"id": range(1500), "kind": kind})
    task = reldl.Task("SELECT id, kind FROM things", entity="things")
    fitted = reldl.fit(reldl.connect({"things": things.join(labels, "id")}), task, model=model)
    shares = dict(fitted.importance().select("column", "importance").rows())
    assert min(shares["shape"], shares["size"]) > 0.2 > 2 * shares.get("noise", 0)
    assert "kind" not in shares


def test_a_model_without_inputs_has_no_importance():
    db = reldl.connect({"t": pl.DataFrame({"id": range(400), "hit": np.arange(400) % 3 == 0})})
    model = reldl.fit(db, reldl.Task("SELECT id, hit FROM t", entity="t"), model="trees")
    assert model.importance().is_empty()
    assert model.explain(db, 3).columns.is_empty()


def test_context_columns_are_named_after_what_they_hold():
    snapshot = database().snapshot()
    graph = graph_of(snapshot)
    soon = snapshot.times("orders")[:1] + 1
    context = Context(graph, "orders", DAY)(seed_visits(graph.nodes["orders"], np.array([0]), soon))[0]
    origins = InputOrigins(snapshot.schema, snapshot.schema).of_context("orders")
    # An order of a moment ago has lines, and is below every step of age.
    signs = {(x.table, x.column, np.sign(value)) for x, value in zip(origins, context, strict=True) if value}
    assert signs == {("order_items", "order_id", 1), ("orders", "placed_at", -1)}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_gives_the_same_importance_twice_and_the_explanation_of_the_cpu(tmp_path):
    first, again = (reldl.fit(database(), CHURN, device="cuda") for _ in range(2))
    assert first.importance().equals(again.importance())
    first.save(tmp_path / "model")
    on_gpu, on_cpu = (
        x.explain(database(), 688) for x in (first, reldl.load(tmp_path / "model", device="cpu"))
    )
    for name in ("columns", "rows"):
        np.testing.assert_allclose(*(getattr(x, name)["effect"][:3] for x in (on_gpu, on_cpu)), atol=1e-3)

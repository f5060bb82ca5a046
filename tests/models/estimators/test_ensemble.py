"""Lists of members, and their weights."""

import numpy as np
import pytest
import torch
from polars.testing import assert_frame_equal
from torch_geometric.nn import GraphConv, SAGEConv

import reldl
from reldl.models.estimators.registry import read_estimators
from reldl.models.estimators.weighting import fit_weights
from reldl.models.training.examples import Examples
from reldl.models.training.objectives import Binary
from tests.models.estimators.checks import fit, shop

TINY = {"channels": 8, "neighbors": (2,), "max_steps": 5}


def own_sage(channels):
    return SAGEConv(channels, channels)


def own_graph_conv(channels):
    return GraphConv(channels, channels)


def test_auto_is_the_list_of_its_two_members():
    for ranking in (False, True):
        assert read_estimators("auto", ranking) == read_estimators(["sage", "trees"], ranking)


def test_members_of_one_estimator_are_numbered():
    members = read_estimators(["auto", "hgt", reldl.Trees(leaves=4), "gcn"], ranking=False)
    assert list(members) == ["network", "trees", "network_2", "trees_2", "network_3"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ([], "empty list"),
        (["sage", "tres"], "Did you mean 'trees'"),
        ([["sage"]], "Unknown model"),
        ([reldl.GNN(conv=own_sage), reldl.GNN(conv=own_graph_conv)], "`load` takes only one"),
    ],
)
def test_a_list_that_cannot_serve_is_refused(model, message):
    with pytest.raises(reldl.Error, match=message):
        fit(model)


def weights_for(**noises):
    """Of members that each know the true logits, but for noise of their own."""
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 1))
    labels = random.random(len(logits)) < 1 / (1 + np.exp(-logits[:, 0]))
    seeds = np.tile(np.arange(len(logits))[:, None], 3)
    validation = Examples(seeds, np.zeros((len(logits), 0)), labels, np.ones(len(logits)))
    outputs = {
        name: torch.tensor(random.normal(logits, noise), dtype=torch.float32)
        for name, noise in noises.items()
    }
    return fit_weights(Binary([0.0]), validation, outputs)


def test_members_that_are_as_good_weigh_about_the_same():
    assert list(weights_for(a=1, b=1, c=1, d=1).values()) == pytest.approx([0.25] * 4, abs=0.08)


@pytest.mark.parametrize("worst", "abc")
def test_a_poor_member_weighs_little_wherever_it_stands(worst):
    weights = weights_for(**{"a": 0.5, "b": 0.5, "c": 0.5, worst: 5})
    assert weights[worst] < 0.1
    assert sum(weights.values()) == pytest.approx(1)


@pytest.mark.slow
def test_two_networks_are_saved_and_explained_though_only_one_has_a_layer_of_your_own(tmp_path):
    model = fit([reldl.GNN(**TINY), reldl.GNN(conv=own_sage, **TINY)])
    assert set(model.history["part"]) == {"network", "network_2"}
    model.save(tmp_path / "model")
    with pytest.raises(reldl.Error, match="your own `conv`"):
        reldl.load(tmp_path / "model")
    loaded = reldl.load(tmp_path / "model", conv=own_sage)
    scores = loaded.predict(shop())
    assert_frame_equal(scores, model.predict(shop()), check_exact=True)
    assert loaded.explain(shop(), scores["customer_id"][0]).columns.height

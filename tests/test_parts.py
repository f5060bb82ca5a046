"""What every interchangeable part must pass. Each part of a registry gets these checks by being there."""

import numpy as np
import pytest
from torch_frame.nn import ResNet
from torch_geometric.nn import GraphConv

import reldl
from reldl.nn.across import ACROSS
from reldl.nn.encoders import ENCODERS
from reldl.nn.layers import CONVS
from reldl.nn.rows import NUMBERS, stype_encoders
from reldl.nn.structure import STRUCTURES
from tests import invariance


def own_encoder(col_stats, col_names_dict, channels):
    return ResNet(channels, channels, 1, col_stats, col_names_dict, stype_encoders())


def own_text(texts):
    return [[len(text), text.count("e")] for text in texts]


PARTS = {
    **{name: {"encoder": name} for name in ENCODERS if name != "linear"},
    **{name: {"numbers": name} for name in NUMBERS if name != "linear"},
    "periodic, by table": {"numbers": "periodic", "encoder": {"t1": "dcn"}},
    "own objects": {"encoder": {"t0": own_encoder, "t1": "mlp"}, "text": own_text, "conv": GraphConv(8, 8)},
    **{name: {"conv": name} for name in CONVS},
    "own lazy layer": {"conv": lambda channels: GraphConv(-1, channels, aggr="max")},
    **{name: {"across": name} for name in ACROSS},
    **{f"{name} structure": {"structure": name} for name in STRUCTURES if name != "fixed"},
}
"""The settings of a `GNN` for each part."""

SMALL = {"neighbors": (2, 2), "channels": 8, "max_steps": 8, "learning_rate": 0.02, "aggregates": 0}
SEED = 17
"""Its database has every type of column."""

pytestmark = [invariance.QUIET, pytest.mark.slow]


@pytest.fixture(scope="module", params=PARTS)
def config(request):
    return reldl.GNN(**SMALL | PARTS[request.param])


@pytest.fixture(scope="module")
def case(config):
    return invariance.Case(SEED, config)


test_the_past = invariance.the_past_changes_scores
test_no_future = invariance.changing_the_future_changes_no_score
test_no_added_future = invariance.adding_to_the_future_changes_no_score
test_keys_and_order = invariance.keys_and_storage_order_change_no_score
test_the_batch = invariance.the_batch_changes_no_score


def test_a_loaded_model_gives_the_same_scores(case, config, tmp_path):
    case.model.save(tmp_path / "model")
    loaded = reldl.load(tmp_path / "model", **config.own)
    case.assert_same(
        loaded.predict(reldl.connect(case.frames), case.keys, at=invariance.CUTOFF)["prediction"]
    )


def test_an_explanation_leads_to_the_score(case):
    found = case.model.explain(reldl.connect(case.frames), case.keys[0], at=invariance.CUTOFF)
    assert found.score == pytest.approx(case.scores[0], abs=1e-5)
    assert found.baseline + found.columns["effect"].sum() == pytest.approx(found.score)
    assert np.abs(found.columns.filter(column="size")["effect"].to_numpy()).sum() > 0

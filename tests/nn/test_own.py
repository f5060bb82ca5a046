"""Users' own encoders, and how users' objects are named, stored and taken again."""

import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
from polars.testing import assert_frame_equal
from torch import nn
from torch_frame import stype
from torch_frame.nn import TabNet

import reldl
from reldl.nn.encoders import row_encoder
from reldl.nn.encoders.dense import DcnEncoder
from reldl.nn.rows import RowEncoder
from tests.nn.tables import encoded, table
from tests.shops import CHURN, QUICK, database


class Numbers(nn.Module):
    """It ends in a tanh, whose backward pass needs its output unchanged."""

    def __init__(self, col_stats, col_names_dict, channels, hidden=4):
        super().__init__()
        count = len(col_names_dict[stype.numerical])
        self.layers = nn.Sequential(
            nn.Linear(count, hidden), nn.BatchNorm1d(hidden), nn.Linear(hidden, channels)
        )

    def forward(self, frame):
        return self.layers(frame.feat_dict[stype.numerical]).tanh()


OWN = replace(QUICK, encoder={"order_items": Numbers, "products": "dcn"}, aggregates=0, max_steps=10)


@pytest.fixture(scope="module")
def model():
    return reldl.fit(database(300), CHURN, model=OWN)


@pytest.fixture(scope="module")
def file(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("own") / "model")
    return path


def encoders(model):
    network = model._fitted.ensemble.members["network"].gnn.network
    return dict(zip(network.tables, network.rows, strict=True))


def test_a_dict_chooses_by_table():
    config = reldl.GNN(encoder={"a": "dcn"})
    for name, kind in (("a", DcnEncoder), ("b", RowEncoder)):
        assert isinstance(encoded(["number"], [0], partial(row_encoder, name, config=config))[0], kind)
    assert config.is_heavy and not reldl.GNN(encoder={"a": "linear"}).is_heavy
    with pytest.raises(reldl.Error, match=r"Unknown table 'order' in `encoder`\. Did you mean 'orders'"):
        reldl.fit(database(300), CHURN, model=replace(OWN, encoder={"order": "mlp"}))


def test_settings_are_hashable_picklable_and_unmoved_by_their_dict():
    choice = {"a": Numbers}
    config = reldl.GNN(encoder=choice)
    choice["b"] = "nonsense"
    assert {config, pickle.loads(pickle.dumps(config))} == {reldl.GNN(encoder={"a": Numbers})}


def test_batch_statistics_reach_the_fitted_model(model):
    assert encoders(model)["order_items"].module.layers[1].running_mean.abs().sum() > 0


def test_a_module_with_batch_statistics_bears_few_rows_and_changes_in_place():
    def tabnet(col_stats, col_names_dict, channels):
        return TabNet(channels, 1, 4, 4, 1.2, col_stats, col_names_dict)

    for make in (Numbers, tabnet):
        encoder, frame, _ = table(2, 1, encoder=make)
        assert encoder(frame[:0]).shape == (0, 16)
        for count in (1, 5):
            encoder(frame[:count]).add_(1).sum().backward()
        assert encoder.module.training


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda channels: None, r"could not be made from `\(col_stats"),
        (lambda *_: "mlp", "made a str"),
        (lambda *_: nn.LazyLinear(16), "lazy layers"),
        (lambda *_: nn.Linear(2, 16), "for table 't' failed on columns of the types numerical"),
        (lambda *_: nn.Identity(), "returned a TensorFrame"),
        (lambda stats, names, _: Numbers(stats, names, 3), r"the shape \[64, 3\]. Return .*\[64, 16\]"),
    ],
)
def test_a_wrong_module_is_named(make, message):
    with pytest.raises(reldl.Error, match=message):
        encoder, frame, _ = table(2, encoder=make)
        encoder(frame)


def test_a_module_that_the_user_holds_is_not_trained():
    mine = Numbers({}, {stype.numerical: "ab"}, 16)
    encoder, frame, _ = table(2, encoder=lambda *_: mine)
    encoder(frame).sum().backward()
    assert all(x.grad is None for x in mine.parameters())


@pytest.mark.parametrize("given", [Numbers, {"order_items": Numbers}, OWN.encoder])
def test_load_takes_the_objects_again(model, file, given):
    assert_frame_equal(reldl.load(file, encoder=given).predict(database(300)), model.predict(database(300)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, r"your own `encoder`, <Numbers>.*reldl.load\(path, encoder=...\)"),
        ({"encoder": {"orders": Numbers}}, "your own `encoder`"),
        (
            {"encoder": partial(Numbers, hidden=5)},
            "`encoder` does not fit the model's weights.*size mismatch",
        ),
        ({"encoder": Numbers, "conv": "hgt"}, "conv='sage', which `load` cannot change"),
        ({"encoder": Numbers, "text": len}, "text='hashed', which `load` cannot change"),
    ],
)
def test_load_names_what_is_missing_or_wrong(file, given, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.load(file, **given)


SETTINGS = """
import functools, reldl, torch
def scaled(factor):
    return lambda texts: [[factor * (x in {"a", "b", "c"})] for x in texts]
texts = [scaled(1), scaled(2), lambda x: x, lambda x: x + x, functools.partial(scaled(1), 1), "ab".join]
names = [repr(reldl.GNN(text=x)) for x in [*texts, torch.nn.ELU(2), torch.nn.ELU(3)]]
"""


@pytest.mark.slow
def test_a_checkpoint_knows_objects_by_their_content_in_any_process():
    exec(SETTINGS, here := {})
    there = subprocess.run([sys.executable, "-c", f"{SETTINGS}print(names)"], capture_output=True, text=True)
    assert there.stdout.strip() == str(here["names"])
    assert len(set(here["names"])) == len(here["names"])

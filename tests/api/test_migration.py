"""A document of format 1 becomes the one that `save` writes today."""

from pathlib import Path

import pytest
import torch

import reldl
from reldl.api import model_file
from tests.stored import cases

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format_1"


def read(path):
    with model_file.reading(path) as stored:
        return stored


def layout(document, depth=2):
    """The keys, down to those of the parts that other modules write and read."""
    if not depth or not isinstance(document, dict):
        return None
    return {name: layout(value, depth - 1) for name, value in document.items()}


@pytest.mark.parametrize("name", ["blend", "multiclass_trees", "own_parts", "ranking_blend", "ranking_trees"])
def test_a_migrated_document_is_what_saving_it_again_writes(name, tmp_path):
    old = FORMAT_1 / f"{name}.model"
    reldl.load(old, device="cpu", **cases.MODELS[name].own).save(tmp_path / "new")
    migrated, migrated_tensors = read(old)
    saved, saved_tensors = read(tmp_path / "new")
    assert layout(migrated) == layout(saved)
    assert migrated["record"] == saved["record"]
    assert migrated["ensemble"]["calibration"] == saved["ensemble"]["calibration"]
    for member, stored in saved["ensemble"]["members"].items():
        assert migrated["ensemble"]["members"][member] | {"state": None} == stored | {"state": None}
    torch.testing.assert_close(migrated_tensors, saved_tensors, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "members"),
    [("blend", ["network", "trees"]), ("multiclass_trees", ["trees"]), ("sage", ["network"])],
)
def test_the_share_of_the_network_becomes_weights(name, members):
    document, _ = read(FORMAT_1 / f"{name}.model")
    stored = document["ensemble"]["members"]
    assert [member["estimator"] for member in stored.values()] == members
    assert sum(member["weight"] for member in stored.values()) == pytest.approx(1)

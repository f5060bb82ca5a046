"""The files of models, encoders and checkpoints: their checksum, their size, and what they may replace."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import reldl
from reldl.api import model_file
from tests.stored import cases

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format_1"
OLD_MODEL = FORMAT_1 / "multiclass_trees.model"
OLD_ENCODER = FORMAT_1 / "cells.encoder"
OLD_CHECKPOINT = FORMAT_1 / "plans.checkpoint" / "reldl-checkpoint" / "fit"
KINDS = [(reldl.load, OLD_MODEL), (reldl.Pretrained.load, OLD_ENCODER)]


def read(path):
    with model_file.reading(path) as stored:
        return stored


def flipped(content, position, bit=0):
    damaged = bytearray(content)
    damaged[position] ^= 1 << bit
    return damaged


def test_a_change_to_any_byte_is_refused(tmp_path):
    path = tmp_path / "model"
    model_file.write(path, {"slope": 1.25}, {"weights": torch.arange(3.0)})
    whole = path.read_bytes()
    assert read(path)[0] == {"slope": 1.25}
    damages = [flipped(whole, position, position % 8) for position in range(len(whole))]
    damages += [whole[:length] for length in range(0, len(whole), 7)]
    damages += [whole + b" ", whole.replace(b'version":"2"', b'version":"1"'), whole.replace(b"F32", b"I32")]
    for damaged in damages:
        path.write_bytes(damaged)
        with pytest.raises(reldl.Error):
            read(path)


@pytest.mark.parametrize(("load", "old"), KINDS)
def test_a_damaged_file_is_refused_and_can_be_saved_over(load, old, tmp_path):
    path = Path(shutil.copy(old, tmp_path))
    original = load(path)
    original.save(path)
    whole = path.read_bytes()
    for damaged in (flipped(whole, -9), whole[:300], old.read_bytes()[:-9]):
        path.write_bytes(damaged)
        with pytest.raises(reldl.Error, match=r"cut short or damaged\. Copy or save it again"):
            load(path)
        original.save(path)
        assert repr(load(path)) == repr(original)


def test_a_damaged_checkpoint_is_refused(tmp_path):
    case = cases.MODELS["multiclass_trees"]
    case.fit(FORMAT_1, checkpoint=tmp_path)
    work = next(tmp_path.rglob("*.work"))
    work.write_bytes(work.read_bytes().replace(b"num_leaves=4", b"num_leaves=3", 1))
    with pytest.raises(reldl.Error, match=r"damaged\. Delete it"):
        case.fit(FORMAT_1, checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("whole", "damaged"),
    [
        (b"left_child=1", b"left_child=7"),
        (b"right_child=1", b"right_child=0"),
        (b"split_feature=0", b"split_feature=x"),
        (b"num_leaves=4", b"num_leaves=9"),
        (b"num_cat=0", b"num_cat=1"),
        (b"tree_sizes=", b"tree_sizes "),
        (b"max_feature_idx=10", b"max_feature_idx=00"),
        (b"Tree=1", b"Trie=1"),
        (b"leaf_value", b"leaf_velue"),
        (b"slope", b"slops"),
        (rb"\"ever\"", rb"\"evdr\""),
        (rb"[\"age\", null]", rb"[\"agd\", null]"),
        (b"Multiclass", b"Multiclasz"),
        (b'"val/labels"', b'"val/lebels"'),
    ],
)
def test_damage_to_a_format_1_file_is_named_before_it_can_crash(whole, damaged, tmp_path):
    content = OLD_MODEL.read_bytes()
    assert whole in content
    (tmp_path / "model").write_bytes(content.replace(whole, damaged, 1))
    with pytest.raises(reldl.Error, match=r"damaged.* Copy or save it again"):
        reldl.load(tmp_path / "model")


def test_a_model_says_when_it_was_fitted_and_not_when_it_was_saved(tmp_path):
    started = datetime.now(UTC)
    model = cases.MODELS["multiclass_trees"].fit(FORMAT_1)
    assert started < model.fitted_at < datetime.now(UTC)
    assert model.fitted_by == version("reldl")
    for saved in (model, reldl.load(OLD_MODEL)):
        saved.save(tmp_path / "model")
        reldl.load(tmp_path / "model").save(tmp_path / "model")
        loaded = reldl.load(tmp_path / "model")
        assert (loaded.fitted_at, loaded.fitted_by) == (saved.fitted_at, saved.fitted_by)
    assert (loaded.fitted_at, loaded.fitted_by) == (None, None)


def test_a_document_may_be_larger_than_a_safetensors_header(tmp_path):
    document = {"text": "é" + "x" * 100_000_000}
    model_file.write(tmp_path / "model", document, {})
    is_same = read(tmp_path / "model") == (document, {})
    (tmp_path / "model").unlink()
    assert is_same


def test_tied_strided_and_empty_tensors_come_back(tmp_path):
    weights = torch.arange(6.0).reshape(2, 3)
    tensors = {"a": weights, "tied": weights, "row": weights[1], "strided": weights.T, "none": weights[:0]}
    model_file.write(tmp_path / "model", {}, tensors)
    torch.testing.assert_close(read(tmp_path / "model")[1], tensors)


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE orders (order_id)")


OTHER_FILES = {
    "database": write_sqlite,
    "text": lambda path: path.write_text('"reldl_format_version":"2","reldl_kind":"model"'),
    "random": lambda path: path.write_bytes(np.random.default_rng(0).bytes(100)),
    "weights": lambda path: save_file({"a": torch.ones(1)}, path, {"model": '{"layers": 2}'}),
    "checkpoint": lambda path: shutil.copy(OLD_CHECKPOINT, path),
    "old encoder": lambda path: shutil.copy(OLD_ENCODER, path),
    "encoder": lambda path: reldl.Pretrained.load(OLD_ENCODER).save(path),
}


@pytest.mark.parametrize("other", OTHER_FILES)
def test_a_model_replaces_no_other_file(other, tmp_path):
    path = tmp_path / "mine"
    OTHER_FILES[other](path)
    before = path.read_bytes()
    (tmp_path / "link").symlink_to(path)
    for destination in (path, tmp_path / "link"):
        with pytest.raises(reldl.Error, match=r"Cannot save the model .* left alone") as checked:
            model_file.check_destination(destination)
        with pytest.raises(reldl.Error) as saved:
            reldl.load(OLD_MODEL).save(destination)
        assert str(saved.value) == str(checked.value)
    assert path.read_bytes() == before and len(list(tmp_path.iterdir())) == 2
    with pytest.raises(reldl.Error, match="is not a reldl model"):
        reldl.load(path)


def test_an_encoder_replaces_no_model(tmp_path):
    reldl.load(OLD_MODEL).save(tmp_path / "new")
    for path in (tmp_path / "new", shutil.copy(OLD_MODEL, tmp_path)):
        with pytest.raises(reldl.Error, match="left alone"):
            reldl.Pretrained.load(OLD_ENCODER).save(path)
        assert reldl.load(path).kind == "multiclass"


@pytest.mark.parametrize("path", ["no/such/model", ".", "", "x" * 300, "a\0b", None, os.devnull])
def test_an_unusable_destination_is_refused_before_and_at_saving(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(reldl.Error) as checked:
        model_file.check_destination(path)
    with pytest.raises(reldl.Error) as saved:
        model_file.write(path, {}, {})
    assert str(saved.value) == str(checked.value)
    with pytest.raises(reldl.Error):
        reldl.load(path)


def test_checking_a_usable_destination_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model_file.check_destination("~new.reldl")
    assert not list(tmp_path.iterdir())
    model_file.check_destination(shutil.copy(OLD_MODEL, tmp_path))

from dataclasses import fields, replace

import numpy as np
import pytest
import torch

import reldl
from reldl.nn.config import _CONSTRAINTS


def own_encoder(col_stats, col_names_dict, channels):
    return torch.nn.Identity()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conv": "sagee"}, "Did you mean 'sage'"),
        ({"encoder": "tabnett"}, "Did you mean 'tabnet'"),
        ({"encoder": {"orders": "ft"}}, "Unknown encoder 'ft'"),
        ({"encoder": torch.nn.Identity()}, "is a finished Identity"),
        ({"numbers": "periodical"}, "Did you mean 'periodic'"),
        ({"text": None}, "`text` is None"),
        ({"sampling": "oldest"}, "'recent', 'uniform'"),
        ({"neighbors": 16}, "one count for each hop"),
        ({"neighbors": (4, 0)}, r"`neighbors\[1\]` is 0"),
        ({"channels": 2.5}, "`channels` is 2.5"),
        ({"conv": "hgt", "channels": 10}, "do not divide among 4 `heads`"),
        ({"dropout": 1}, "`dropout` is 1"),
        ({"learning_rate": 0}, "positive number"),
        ({"learning_rate": "x"}, "`learning_rate` is 'x'"),
        ({"dropout": [0.1]}, "`dropout` is"),
        ({"channels": True}, "`channels` is True"),
        ({"conv": ["sage"]}, "Unknown conv"),
        ({"across": {}}, "Unknown across"),
        ({"heads": 8}, '`heads` has no effect.*conv="hgt" or "gat".*across="saint"'),
        ({"heads": 8, "across": "retrieval"}, "`heads` has no effect"),
        ({"conv": "hgt", "bases": 2}, '`bases` has no effect.*conv="rgcn"'),
        ({"sparsity": 0.1}, '`sparsity` has no effect.*structure="learned"'),
        ({"smoothness": 0}, "`smoothness` has no effect"),
        ({"encoder": own_encoder, "numbers": "periodic"}, "`numbers` has no effect.*a named `encoder`"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.GNN(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"conv": "gat", "heads": 8},
        {"across": "saint", "heads": 8},
        {"conv": "rgcn", "bases": 2},
        {"structure": "learned", "sparsity": 0.1, "smoothness": 0},
        {"encoder": {"orders": own_encoder}, "numbers": "periodic"},
    ],
)
def test_an_option_that_a_part_reads_is_kept(options):
    config = reldl.GNN(**options)
    assert reldl.GNN.from_dict(config.to_dict(), config.own) == config


def test_numpy_numbers_give_the_same_settings():
    config = reldl.GNN(channels=np.int64(64), neighbors=[np.int32(16), 8], dropout=np.float64(0.2))
    assert repr(config) == repr(reldl.GNN())


def test_every_option_is_checked_and_stored():
    options = [option.name for option in fields(reldl.GNN)]
    assert list(_CONSTRAINTS) == list(reldl.GNN().to_dict()) == options


def test_a_file_keeps_an_option_with_no_effect_and_its_settings_can_be_varied():
    stored = reldl.GNN().to_dict() | {"heads": 2}
    config = reldl.GNN.from_dict(stored, {})
    assert config.to_dict() == stored
    assert replace(config, max_steps=5).heads == 2

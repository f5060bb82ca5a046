"""A rename in Python, ours or a library's, must not change the names in a file."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from torch import nn

import reldl
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.nn.across import ACROSS
from reldl.nn.encoders import ENCODERS
from reldl.nn.layers import CONVS
from reldl.nn.rows import NUMBERS
from reldl.nn.stored_names import StoredModule, stored_names, table_of
from reldl.nn.structure import STRUCTURES
from reldl.utils.times import DAY, to_instant
from tests.random_databases import day, random_database
from tests.stored import cases

REGISTRIES = {
    "conv": CONVS,
    "encoder": ENCODERS,
    "numbers": NUMBERS,
    "across": ACROSS,
    "structure": STRUCTURES,
}
RELEASED = Path(cases.__file__).parent / "format_1"
RELEASED_NETWORKS = ["sage", "rgcn", "hgt", "gcn", "gat", "gin", "han", "ggnn", "transformer", "learned_sage"]
RELEASED_NETWORKS += ["population_saint", "median_given_labels", "ranking_towers", "binary_whole_schema"]


@cache
def snapshot():
    frames, schema = random_database(17)
    return reldl.connect(frames, schema=schema).snapshot()


def unnamed(network):
    """The attributes that lead to a tensor, and are in no table."""
    for module in network.modules():
        if type(module).__module__.startswith("torch.") or isinstance(module, nn.ParameterDict):
            continue
        tensors = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        children = [(name, child) for name, child in module.named_children() if child.state_dict()]
        for name, _ in tensors + children:
            if name not in table_of(module):
                yield f"{type(module).__name__}.{name}"


@pytest.mark.parametrize(
    ("option", "name"), [(option, name) for option in REGISTRIES for name in REGISTRIES[option]]
)
def test_every_part_has_a_table_for_all_of_its_tensors(option, name):
    context = NetworkContext(snapshot().schema, "t0", 2, DAY, 0, torch.device("cpu"))
    config = reldl.GNN(channels=8, **{option: name})
    network = FittedGNN.untrained(context, config, snapshot(), to_instant(day(40)), np.zeros((8, 3))).network
    assert set(unnamed(network)) == set()
    assert set(network.state_dict()) <= set(stored_names(network).values())


@pytest.mark.parametrize("name", RELEASED_NETWORKS)
def test_the_names_are_those_of_released_files(name):
    path = RELEASED / f"{name}.model"
    network = reldl.load(path, device="cpu")._fitted.ensemble.members["network"].gnn.network
    assert set(unnamed(network)) == set()
    with safe_open(path, "pt") as released:
        assert {f"network/{name}" for name in network.state_dict()} <= set(released.keys())


def test_a_renamed_attribute_keeps_its_stored_name_at_any_depth():
    def holder(attribute, child):
        module = StoredModule()
        module.add_module(attribute, child)
        module.stored_names = {attribute: "part"}
        return module

    before = holder("old", nn.Sequential(holder("old", nn.Linear(2, 2))))
    after = holder("new", nn.Sequential(holder("newer", nn.Linear(2, 2))))
    assert list(before.state_dict()) == list(after.state_dict()) == ["part.0.part.weight", "part.0.part.bias"]
    after.load_state_dict(before.state_dict())
    assert torch.equal(after.new[0].newer.weight, before.old[0].old.weight)

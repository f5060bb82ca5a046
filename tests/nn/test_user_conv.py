"""A user's own layer gives the right result or an early error."""

import pytest
import torch
from torch import nn
from torch_geometric import nn as pyg

import reldl
from reldl.nn.user_conv import instantiate, run


class SourceDegrees(pyg.SimpleConv):
    """Its dependence on the batch starts at zero."""

    def __init__(self, channels):
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(channels))

    def forward(self, x, edge_index):
        degrees = edge_index[0].bincount(minlength=len(x[0]))[:, None]
        return super().forward((x[0] * (1 + self.gate * degrees), x[1]), edge_index)


class Mean(pyg.SimpleConv):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index) / edge_index[1].bincount(minlength=len(x[1]))[:, None]


@pytest.mark.parametrize(
    ("conv", "message"),
    [
        (pyg.SAGEConv, "Making a layer from `conv` failed.*out_channels"),
        (lambda c: "sage", "returned 'sage'"),
        (lambda c: pyg.GCNConv(c, c), 'does not support bipartite.*\'?"gcn"'),
        (lambda c: pyg.GINEConv(nn.Linear(c, c)), "GINEConv failed"),
        (lambda c: pyg.GraphConv(c, c, flow="target_to_source"), "GraphConv (failed|returned)"),
        (lambda c: pyg.SAGEConv(5, c), "failed .* with 64 channels"),
        (lambda c: pyg.GATConv(c, c, heads=2), r"shape \[5, 128\].*`channels` \(64\)"),
        (lambda c: Mean(), "NaN"),
        (lambda c: pyg.GINConv(pyg.MLP([c, c, c])), "rest of its batch"),
        (lambda c: pyg.GINConv(pyg.GraphNorm(c)), "rest of its batch"),
        (lambda c: pyg.SAGEConv(c, c, aggr="lstm"), "rest of its batch"),
        (SourceDegrees, "rest of its batch"),
    ],
)
def test_a_layer_that_would_be_wrong_is_refused(conv, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.GNN(conv=conv)


@pytest.mark.parametrize(
    "conv",
    [
        lambda c: pyg.SAGEConv(c, c, aggr=["mean", "max", "std"]),
        lambda c: pyg.TransformerConv(c, c // 4, heads=4, dropout=0.5),
        lambda c: pyg.ResGatedGraphConv(c, c),
        lambda c: pyg.EdgeConv(nn.LazyLinear(c)),
        lambda c: pyg.GINConv(pyg.MLP([c, c, c], norm=None)),
        lambda c: pyg.FiLMConv(c, c),
    ],
)
def test_common_layers_are_accepted_without_using_up_random_numbers(conv):
    before = torch.get_rng_state()
    reldl.GNN(conv=conv)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("size", [4, -1])
def test_each_copy_of_a_module_starts_anew_and_the_module_is_left_alone(size):
    given = pyg.GATConv(size, 4)
    before = given.att_src.clone()
    first, second = instantiate(given, 4), instantiate(given, 4)
    assert not torch.equal(first.lin.weight, second.lin.weight)
    assert not torch.equal(first.att_src, second.att_src)
    assert given.add_self_loops and given.lin.in_channels == size and torch.equal(given.att_src, before)


def test_a_row_hears_no_stranger_through_a_self_loop():
    layer, sources = instantiate(pyg.GATConv(4, 4), 4), torch.randn(2, 4)
    out = run(layer, sources, torch.randn(2, 4), torch.tensor([[1], [0]]))
    torch.testing.assert_close(out, torch.stack([layer.lin(sources[1]), torch.zeros(4)]))

"""What all row encoders bear, and the mechanism of each."""

import numpy as np
import pytest
import torch
from torch import nn
from torch_frame import TensorFrame, stype
from torch_frame.data.stats import StatType
from torch_frame.nn import FTTransformer, LinearBucketEncoder, Trompt

import reldl
from reldl.models.estimators.gnn_attribution import _cell_effects
from reldl.nn.batch import TableBatch
from reldl.nn.encoders import ENCODERS, base, row_encoder
from reldl.nn.encoders.node import ObliviousTrees
from reldl.nn.encoders.sparse import entmax, entmoid, sparsemax, t_softmax
from reldl.nn.rows import NUMBERS
from tests.nn.tables import COLUMNS, encoded, table

DEEP = [name for name in ENCODERS if name != "linear"]


def with_numbers(frame, numbers):
    return TensorFrame(frame.feat_dict | {stype.numerical: numbers}, frame.col_names_dict)


def unexplained(encoder, frame, target, steps=150):
    """The share of the target's variance that is left after training."""
    optimizer = torch.optim.Adam(encoder.parameters(), 0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = (encoder(frame)[:, 0] - target).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item() / target.var().item()


def heard(function, x):
    """`[outputs, inputs]`: which of one row's tokens move which."""
    slopes = torch.autograd.functional.jacobian(lambda x: function(x)[0].square().sum(1), x)
    return slopes[:, 0].abs().sum(2) > 0


@pytest.mark.parametrize("name", DEEP)
def test_any_columns_and_any_number_of_rows(name):
    for i, kinds in enumerate([[], list(COLUMNS), ["category"], ["text"], list(COLUMNS), ["number"]]):
        config = reldl.GNN(encoder=name, numbers=list(NUMBERS)[i % 3], channels=5)
        encoder, frame = encoded(
            kinds, range(5), lambda stats, config=config: row_encoder("t", stats, config)
        )
        assert encoder(frame[torch.arange(0)]).shape == (0, 5)
        encoder(frame[torch.arange(1)]).relu_().sum().backward()
        with torch.autocast("cpu", torch.bfloat16):
            encoder(frame).sum().backward()
        assert all(x.grad is None or x.grad.isfinite().all() for x in encoder.parameters())
        alone = torch.cat([encoder.eval()(frame[torch.tensor([row])]) for row in range(5)])
        torch.testing.assert_close(encoder(frame), alone, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", DEEP)
def test_every_column_is_heard_and_effects_add_up(name):
    encoder, frame, _ = table(3, 2, encoder=name)
    slopes, typical = torch.randn(64, 16), with_numbers(frame[:1], torch.zeros(1, 3))
    effects = _cell_effects(encoder, TableBatch(frame, None, slopes), typical, slopes)
    assert len(effects) == 5 and all(np.abs(x).max() > 1e-6 for x in effects.values())
    whole = ((encoder(frame) - encoder(typical)) * slopes).sum(1).detach()
    np.testing.assert_allclose(sum(effects.values()), whole, atol=1e-4)


@pytest.mark.parametrize(
    "name", ["ft_transformer", "tab_transformer", "excelformer", "trompt", "fignn", "t2g"]
)
def test_a_wide_table_keeps_few_activations_and_gets_the_same_gradients(name, monkeypatch):
    encoder, frame, _ = table(2, 40, encoder=name)

    def run():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
            out = encoder(frame)
        return sum(kept), torch.autograd.grad(out.square().mean(), encoder.parameters(), allow_unused=True)

    everything, expected = run()
    monkeypatch.setattr(base, "_AT_ONCE", 2**16)
    little, found = run()
    assert little < everything / 100
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_piecewise_starts_straight_and_equals_pytorch_frames():
    ours = table(2, numbers="piecewise")[0].columns["numerical"]
    x = torch.linspace(-4, 4, 81)[:, None].repeat(1, 2)
    torch.testing.assert_close(ours(x), x[:, :, None] * ours(torch.ones(1, 2)), atol=1e-4, rtol=0)
    nn.init.normal_(ours.weight)
    theirs = LinearBucketEncoder(
        8, [{StatType.QUANTILES: y} for y in ours.boundaries.tolist()], stype.numerical
    )
    theirs.load_state_dict(ours.state_dict())
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("numbers", "learns"), [("linear", False), ("piecewise", True), ("periodic", True)])
def test_only_bent_numbers_follow_a_wave(numbers, learns):
    encoder, frame, _ = table(1, rows=256, numbers=numbers)
    left = unexplained(encoder, frame, (4 * frame.feat_dict[stype.numerical][:, 0]).cos())
    assert left < 0.2 if learns else left > 0.9


@pytest.mark.parametrize(("name", "learns"), [("linear", False), ("mlp", True)])
def test_a_perceptron_finds_a_product_of_columns(name, learns):
    encoder, frame, _ = table(2, rows=256, encoder=name)
    left = unexplained(encoder, frame, frame.feat_dict[stype.numerical].prod(1))
    assert left < 0.05 if learns else left > 0.9


def test_two_cross_layers_make_a_cubic():
    encoder, frame, _ = table(2, encoder="dcn")
    nn.init.zeros_(encoder.deep[-1].weight)
    line = with_numbers(frame, torch.arange(64.0).double()[:, None] * torch.tensor([1.0, -0.5]))
    out = encoder.double()(line)
    assert out.diff(3, 0).abs().mean() > 1e-3 and out.diff(4, 0).abs().max() < 1e-8


def test_ft_transformer_equals_pytorch_frames():
    ours, frame, stats = table(3, 2, encoder="ft_transformer")
    theirs = FTTransformer(16, 16, 2, stats, frame.col_names_dict).eval()
    for layer in theirs.backbone.transformer.layers:
        layer.self_attn.num_heads, layer.self_attn.head_dim = 2, 8
    nn.init.zeros_(ours.tokens.identities)
    theirs.encoder.encoder_dict.load_state_dict(ours.tokens.columns.state_dict())
    theirs.backbone.load_state_dict(ours.convs.state_dict())
    theirs.decoder.load_state_dict(ours.decoder.state_dict())
    torch.testing.assert_close(ours(frame), theirs(frame), atol=1e-4, rtol=0)


def test_trompt_is_the_mean_of_pytorch_frames_layers():
    ours, frame, stats = table(3, 2, encoder="trompt")
    theirs = Trompt(16, 16, 4, 2, stats, frame.col_names_dict)
    for encoder in theirs.encoders:
        encoder.forward = lambda frame: (ours.tokens(frame), None)
    theirs.x_prompt = ours.prompts
    theirs.trompt_convs.load_state_dict(ours.convs.state_dict())
    theirs.trompt_decoder.load_state_dict(ours.decoder.state_dict())
    torch.testing.assert_close(ours(frame), theirs(frame).mean(1))


def test_tab_transformer_puts_categories_in_context_and_leaves_numbers_out():
    encoder, frame, _ = table(2, 3, encoder="tab_transformer")
    tokens = encoder.context[0](frame[:1])
    assert tokens.size(1) == 3 and heard(encoder.context[1:3], tokens).all()
    assert encoder.context(frame).equal(encoder.context(with_numbers(frame, torch.zeros(64, 2))))


def test_in_excelformer_a_column_hears_only_those_before_it():
    encoder, frame, _ = table(3, 2, encoder="excelformer")
    assert heard(encoder.convs, encoder.tokens(frame[:1])).equal(torch.ones(5, 5).tril() > 0)


def test_tabnet_picks_a_few_columns_for_each_row_and_step():
    encoder, frame, _ = table(12, encoder="tabnet")
    tokens, masks, scores = encoder.tokens(frame), [], []
    for transformer, attention in zip(encoder.transformers[1:], encoder.attentions, strict=True):
        transformer.register_forward_pre_hook(
            lambda _, x: masks.append((x[0].view_as(tokens) / tokens)[..., 0])
        )
        attention.register_forward_hook(lambda _, x, out: scores.append(out))
    encoder(frame)
    assert all((x == 0).float().mean() > 0.3 and len((x == 0).unique(dim=0)) > 5 for x in masks)
    torch.testing.assert_close(masks[2], sparsemax((1.5 - masks[0]) * (1.5 - masks[1]) * scores[2]))


@torch.no_grad()
def test_sharp_node_layers_are_oblivious_decision_trees():
    torch.manual_seed(0)
    trees, x = ObliviousTrees(6), torch.randn(6, 50)
    trees.choices *= 1e5
    trees.log_sharpness += 20
    above = x[trees.choices.argmax(2)] > trees.thresholds
    leaves = above[0] + 2 * above[1] + 4 * above[2]
    expected = torch.cat(
        [responses[:, leaf] for responses, leaf in zip(trees.responses, leaves, strict=True)]
    )
    torch.testing.assert_close(trees(x), expected)


def test_gandalfs_gates_see_only_kept_columns_and_can_hold_the_state():
    encoder, frame, _ = table(4, encoder="gandalf")
    unit, x, state = encoder.stages[0], encoder.tokens(frame), torch.randn(64, 32)
    unit.scores.data = torch.tensor([1.0, 0.9, 0.0, 0.2])
    nn.init.zeros_(unit.candidate.weight)
    (slopes,) = torch.autograd.grad(unit(x, state).sum(), x)
    assert (slopes.abs().sum((0, 2)) > 0).tolist() == [True, True, False, False]
    nn.init.constant_(unit.gates.bias, -50)
    torch.testing.assert_close(unit(x, state), state)


def test_fignn_sends_a_message_of_its_own_between_every_two_columns():
    encoder, frame, _ = table(3, 1, encoder="fignn")
    graph, x = encoder.graph, encoder.tokens(frame[:1])
    for i, found in enumerate(graph(x, graph.edges(x))[0]):
        others = [j for j in range(4) if j != i]
        scores = torch.stack(
            [graph.attention.weight.flatten() @ torch.cat([x[0, i], x[0, j]]) for j in others]
        )
        messages = torch.stack([x[0, j] @ graph.outgoing[j] @ graph.incoming[i] for j in others])
        torch.testing.assert_close(found, nn.functional.leaky_relu(scores).softmax(0) @ messages + graph.bias)


def test_t2g_hears_along_its_edges_only_and_learns_which_to_keep():
    encoder, frame, _ = table(8, rows=256, encoder="t2g")
    block = encoder.blocks[0]
    edges = block.edges()
    assert edges.unique().tolist() == [0, 1] and not edges[:, 0].any() and not edges.diag().any()
    assert heard(block, torch.randn(1, 9, 16)).equal(edges + torch.eye(9) > 0)
    assert edges[0, 1:].all()
    assert unexplained(encoder, frame, frame.feat_dict[stype.numerical][:, 5], steps=60) < 0.1
    assert {-1, 1} < set((block.edges() - edges).flatten().tolist())
    assert any(block.edges()[0, 6] for block in encoder.blocks)


@pytest.mark.parametrize(("function", "power"), [(sparsemax, 1), (entmax, 2)])
def test_sparse_shares_solve_their_equation(function, power):
    torch.manual_seed(0)
    scores = 2 * torch.randn(20, 7, dtype=torch.float64, requires_grad=True)
    low, high = torch.full((2, 20, 1), 20.0, dtype=torch.float64) * torch.tensor([-1, 1])[:, None, None]
    for _ in range(50):
        shares = (scores / power - (middle := (low + high) / 2)).relu() ** power
        much = shares.sum(1, keepdim=True) > 1
        low, high = middle.where(much, low), high.where(much, middle)
    torch.testing.assert_close(function(scores), shares)
    assert (shares == 0).any() and torch.autograd.gradcheck(function, scores[:2])


def test_entmoid_and_t_softmax_meet_their_kin():
    x = torch.linspace(-3, 3, 31)
    torch.testing.assert_close(entmoid(x), entmax(torch.stack([x, 0 * x], 1))[:, 0])
    torch.testing.assert_close(t_softmax(x, torch.tensor(1e6)), x.softmax(0))

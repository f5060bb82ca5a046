import pytest
import torch
from torch_frame import stype
from torch_frame.nn import ResNet

import reldl
from reldl.nn.dropout import Dropout
from reldl.nn.encoders.resnet import ResNetEncoder
from tests.nn.tables import COLUMNS, encoded


def test_folded_weights_equal_pytorch_frames_encoders_and_a_linear_layer():
    encoder, frame = encoded(list(COLUMNS), range(5))
    columns = torch.cat([module(frame.feat_dict[stype(kind)]) for kind, module in encoder.columns.items()], 1)
    probe = torch.randn(5, 5)

    def results(out):
        return out, torch.autograd.grad((out * probe).sum(), list(encoder.parameters()))

    expected = columns.flatten(1) @ encoder.weight.flatten(0, 1) + encoder.bias
    torch.testing.assert_close(results(encoder(frame)), results(expected), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_kind_tells_rows_apart_and_bears_missing_cells(kind):
    encoder, frame = encoded([kind], range(5))
    out = encoder(frame)
    out.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in encoder.parameters())
    assert not torch.allclose(out[0], out[4])
    assert not torch.allclose(out[0], out[1])


@pytest.mark.parametrize("kinds", [[], list(COLUMNS)])
@pytest.mark.parametrize("count", [0, 3])
def test_empty_batches_and_tables_of_keys_only(kinds, count):
    encoder, frame = encoded(kinds, range(4))
    assert encoder(frame[torch.arange(count)]).shape == (count, 5)


def test_resnet_equals_pytorch_frames():
    ours, frame = encoded(
        ["number", "category"], range(5), lambda stats: ResNetEncoder(stats, reldl.GNN(channels=5, dropout=0))
    )
    columns = ours.columns
    stats = {
        name: x
        for kind, names in frame.col_names_dict.items()
        for name, x in zip(names, columns.columns[kind.value].stats_list, strict=True)
    }
    theirs = ResNet(5, 5, 4, stats, frame.col_names_dict, dropout_prob=0)
    weights, biases = columns.weight.flatten(0, 1).T.chunk(2), columns.bias.chunk(2)
    state = {f"backbone.{name}": x for name, x in ours.blocks.state_dict().items()}
    state |= {f"decoder.{name}": x for name, x in ours.decoder.state_dict().items()}
    state |= {f"encoder.encoder_dict.{name}": x for name, x in columns.columns.state_dict().items()}
    for name, weight, bias in zip(("lin1", "shortcut"), weights, biases, strict=True):
        state |= {f"backbone.0.{name}.weight": weight, f"backbone.0.{name}.bias": bias}
    theirs.load_state_dict(state)
    results = [
        (out, torch.autograd.grad(out.square().sum(), x.weight))
        for out, x in (
            (ours(frame), columns.columns["numerical"]),
            (theirs(frame), theirs.encoder.encoder_dict["numerical"]),
        )
    ]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_dropout_keeps_the_mean_and_rests_in_evaluation():
    torch.manual_seed(0)
    dropout, ones = Dropout(0.25), torch.ones(3001, 7)
    out = dropout(ones)
    assert (out == 0).float().mean(0).tolist() == pytest.approx([0.25] * 7, abs=0.03)
    assert out.mean().item() == pytest.approx(1, abs=0.02)
    assert dropout.eval()(ones) is ones

import pytest
import torch

from reldl.models.estimators.gnn_attribution import COARSE, FINE, mean_gradients


@pytest.mark.parametrize(("quadrature", "tolerance"), [(FINE, 1e-5), (COARSE, 0.05)])
def test_integrated_gradients_add_up_to_the_change_of_the_function(quadrature, tolerance):
    def function(first, second):
        return (first * second).sum() + first.tanh().sum()

    inputs = torch.tensor([1.0, -2.0]), torch.tensor([0.5, 3.0])
    baselines = torch.tensor([0.2, 0.0]), torch.tensor([-1.0, 1.0])
    slopes = mean_gradients(function, inputs, baselines, quadrature)
    total = sum(slope @ (end - start) for slope, end, start in zip(slopes, inputs, baselines, strict=True))
    assert float(total) == pytest.approx(float(function(*inputs) - function(*baselines)), abs=tolerance)
    # The gradient for `second` is `first`, whose mean along the path is its midpoint.
    torch.testing.assert_close(slopes[1], (inputs[0] + baselines[0]) / 2)

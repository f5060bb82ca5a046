"""A linear probe, from which fine-tuning starts (LP-FT; Kumar et al., 2022)."""

import torch
from torch import Tensor

from reldl.models.training.examples import Examples
from reldl.models.training.objectives import Objective

_PENALTIES = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0)


def fit_probe(objective: Objective, training: Examples, validation: Examples) -> tuple[Tensor, Tensor]:
    """The weights and biases of a ridge regression on the examples' summaries, with the penalty that validates best."""
    inputs, held_out = torch.from_numpy(training.summaries), torch.from_numpy(validation.summaries)
    centre, scale = inputs.mean(0), inputs.var(0, correction=0).mean().sqrt().clamp(min=1e-6)
    inputs, held_out = (inputs - centre) / scale, (held_out - centre) / scale
    weight = torch.zeros(objective.outputs, inputs.size(1), requires_grad=True)
    bias = torch.zeros(objective.outputs, requires_grad=True)

    def solved(penalty: float) -> tuple[float, Tensor, Tensor]:
        optimizer = torch.optim.LBFGS([weight, bias], line_search_fn="strong_wolfe")

        def closure() -> Tensor:
            optimizer.zero_grad()
            loss = (
                training.losses(objective, inputs @ weight.T + bias).sum() + penalty * weight.square().sum()
            )
            (loss := loss / len(training)).backward()
            return loss

        optimizer.step(closure)
        found, offset = weight.detach() / scale, bias.detach().clone()
        loss = validation.losses(objective, held_out @ weight.detach().T + offset).mean()
        return float(loss), found, offset - found @ centre

    return min(map(solved, _PENALTIES), key=lambda x: x[0])[1:]

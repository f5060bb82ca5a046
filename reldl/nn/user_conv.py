"""Making, calling and checking a user's own PyG layer."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from reldl.utils.errors import Error
from reldl.utils.processes import torch_state

_EXAMPLE = "`conv=lambda channels: GraphConv(channels, channels)`"
# Targets have from none to four sources, and share them.
_SOURCES = 7
_TARGETS = 5
_EDGES = [[3, 5, 0, 3, 1, 3, 6, 5, 3, 2], [0, 0, 1, 1, 1, 1, 2, 3, 3, 3]]


def instantiate(conv: Any, width: int) -> nn.Module:
    """A new layer on the CPU with weights of its own, from a module or a function of the width."""
    layer = _new_layer(conv, width)
    for module in layer.modules():
        # Source i and target i are different rows, so a loop between them would be a false edge.
        if getattr(module, "add_self_loops", None) is True:
            module.add_self_loops = False  # type: ignore[assignment]
    # Lazy sizes are settled here, before the weights are copied, optimised or loaded.
    with torch.no_grad():
        _checked_run(
            layer.eval(), torch.ones(_SOURCES, width), torch.ones(_TARGETS, width), torch.tensor(_EDGES)
        )
    return layer.train()


def run(layer: nn.Module, sources: Tensor, targets: Tensor, edges: Tensor) -> Tensor:
    """The layer's new states for the targets."""
    if edges.shape[1]:
        out: Tensor = layer((sources, targets), edges)
        return out
    # Some layers fail without edges, so a spare target gets one.
    spare = targets[:1]
    return run(layer, spare, torch.cat([targets, spare]), edges.new_tensor([[0], [len(targets)]]))[:-1]


@torch.no_grad()
def check_layer(conv: Any, width: int) -> None:
    """Refuse a layer that cannot run here, or that gives a row another result when it is alone."""
    with torch_state.held(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        layer = instantiate(conv, width).eval()
        # Weights that start at zero could hide what a trained layer does.
        for weight in layer.parameters():
            weight.add_(torch.randn_like(weight), alpha=0.3 / width**0.5)
        sources = torch.randn(_SOURCES, width)
        targets = torch.randn(_TARGETS, width)
        edges = torch.tensor(_EDGES)
        together = _checked_run(layer, sources, targets, edges)
        alone = []
        for position, target in enumerate(targets.split(1)):
            neighbors = sources[edges[0, edges[1] == position]]
            indices = torch.arange(len(neighbors))
            own_edges = torch.stack([indices, torch.zeros_like(indices)])
            alone.append(_checked_run(layer, neighbors, target, own_edges))
    has_norm = any(isinstance(module, nn.modules.batchnorm._BatchNorm) for module in layer.modules())
    if has_norm or not torch.allclose(together, torch.cat(alone), rtol=1e-4, atol=1e-4):
        raise Error(
            f"What the `conv` {type(layer).__name__} gives a row depends on the rest of its batch, so scores "
            "would too. Remove batch and graph norms (`torch.nn.LayerNorm` is safe), sources' degrees, "
            "self-loops, caches, padding, and chance outside training."
        )


def _new_layer(conv: Any, width: int) -> nn.Module:
    try:
        # A function may return the same module each time.
        layer = copy.deepcopy(conv if isinstance(conv, nn.Module) else conv(width))
    except Exception as error:
        raise Error(
            f"Making a layer from `conv` failed: {error}. Give a layer, or a function such as {_EXAMPLE}."
        ) from error
    if not isinstance(layer, nn.Module):
        raise Error(f"`conv` returned {layer!r}. Return a layer, as in {_EXAMPLE}.")
    if isinstance(conv, nn.Module):
        # Parents go last, since they may start their parts in a way of their own.
        for module in reversed(list(layer.modules())):
            if callable(reset := getattr(module, "reset_parameters", None)):
                reset()
    return layer.cpu()


def _checked_run(layer: nn.Module, sources: Tensor, targets: Tensor, edges: Tensor) -> Tensor:
    name = type(layer).__name__
    width = targets.shape[1]
    try:
        out = run(layer, sources, targets, edges)
    except Exception as error:
        raise Error(
            f"The `conv` {name} failed as `layer((x_source, x_target), edge_index)` with {width} channels: "
            f'{error}. Give a layer that takes such a pair, as in {_EXAMPLE}, or a name such as "gcn".'
        ) from error
    if not isinstance(out, Tensor) or out.shape != targets.shape:
        found = f"the shape {list(out.shape)}" if isinstance(out, Tensor) else f"a {type(out).__name__}"
        raise Error(
            f"The `conv` {name} returned {found} for {len(targets)} targets. Return one row a target, as wide "
            f"as the GNN's `channels` ({width}). Heads that are concatenated multiply the width."
        )
    if not out.isfinite().all():
        raise Error(
            f"The `conv` {name} returned NaN or infinity. Let it allow for rows that have no neighbours."
        )
    return out

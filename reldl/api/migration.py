"""Turning the document of a format-1 model file into today's. No other code knows that layout.

The stored names of format 1 are spelt out here, and must never change: files that users hold have them.
"""

from typing import Any

from reldl.models.training.tensor_files import Stored, under, with_prefix
from reldl.task.kinds import task_kind


def from_format_1(stored: Stored) -> Stored:
    """The document and tensors that today's `save` would write for the same model."""
    old, old_tensors = stored
    document = {
        "inputs": {"edges": {}, "widths": {}, "history": None} | old["inputs"],
        "summaries": _features(old["summaries"]),
        "objective": old["objective"],
        "ensemble": _ensemble(old["scorer"]),
        "predictor": _predictor(old),
        "record": old["record"] | {"withheld": [], "fitted_at": None, "fitted_by": None},
        "holdouts": old["holdouts"],
        "feeds": old["feeds"] | {"read": sorted({*old["feeds"]["tables"], *old["profile"]}), "censuses": {}},
        "profile": old["profile"],
    }

    tensors = with_prefix("members/network/", under("network/", old_tensors))
    for split in old["holdouts"]:
        tensors |= with_prefix(f"holdouts/{split}/", under(f"{split}/", old_tensors))
    return document, tensors


def _features(summaries: dict[str, Any]) -> dict[str, Any]:
    """Format 1 named no blocks. It told its three kinds of feature apart by their statistic and column."""
    block_of_feature = []
    for _links, measure, statistic, _window in summaries["features"]:
        if statistic != "past":
            block_of_feature.append("aggregates")
        elif measure[0] == "(pretrained)":
            block_of_feature.append("pretrained")
        else:
            block_of_feature.append("past labels")
    return {
        "unit": summaries["unit"],
        "features": summaries["features"],
        "block_of_feature": block_of_feature,
        "blocks": {name: summaries["stage"] if name == "pretrained" else {} for name in block_of_feature},
    }


def _predictor(old: dict[str, Any]) -> dict[str, Any]:
    if task_kind(old["record"]["kind"]).has_target:
        return {"predicts": "rankings", "ranking": old["scorer"]["scope"]}
    return {"predicts": "entities", "baselines": old["baselines"]}


def _ensemble(scorer: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had a network, trees or both, and the network's `share` of the two."""
    blend = scorer["blend"]
    weights = {"network": blend["share"], "trees": 1 - blend["share"]}
    members = {
        name: {"estimator": name, "weight": weight, "own": _own(name, scorer[name]), "state": scorer[name]}
        for name, weight in weights.items()
        if scorer[name]
    }
    return {"members": members, "calibration": {"slope": blend["slope"], "offsets": blend["offsets"]}}


def _own(name: str, state: dict[str, Any]) -> list[str]:
    """The options of a network that held the user's own objects, each stored as `<its name>`."""
    if name != "network":
        return []
    options = []
    for option in ("conv", "encoder", "text"):
        setting = state["config"].get(option, "")
        values = setting.values() if isinstance(setting, dict) else [setting]
        if any(value.startswith("<") for value in values):
            options.append(option)
    return options

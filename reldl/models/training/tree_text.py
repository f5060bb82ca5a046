"""Checking trees from a file that has no checksum. LightGBM trusts their text, and damage can crash it."""

import re
from typing import Any

_END = "end of trees\n"
_PREAMBLE = re.compile(
    r"tree\nversion=v4\nnum_class=(?P<classes>[1-9]\d*)\nnum_tree_per_iteration=(?P=classes)\nlabel_index=0\n"
    r"max_feature_idx=(?P<last_feature>\d+)\n"
    r"objective=(?:binary sigmoid:1|regression|regression_l1|poisson|multiclass num_class:(?P=classes))\n"
    r"feature_names=.*\nfeature_infos=.*\ntree_sizes=(?P<sizes>[\d ]*)\n\n",
    re.ASCII,
)
_PER_SPLIT = (
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("internal_value", "internal_weight", "internal_count"),
)
_PER_LEAF = ("leaf_value", "leaf_weight", "leaf_count")
_NUMBERS = re.compile(r"(?:-?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|inf)(?: |$))*", re.ASCII)
_NUMERICAL_DECISIONS = {0, 2, 4, 6, 8, 10}


def with_checked_trees(entry: dict[str, Any]) -> dict[str, Any]:
    """An `object_hook` for JSON, which raises `ValueError` or `KeyError` at damaged trees."""
    texts = entry.get("boosters")
    # A user's table or column may have that name too.
    if isinstance(texts, list) and entry.keys() in (
        {"config", "boosters"},
        {"features", "boosters", "rates"},
    ):
        entry["boosters"] = [_checked_booster(text) for text in texts]
    return entry


def _checked_booster(text: str) -> str:
    """The text without the training settings at its end, which scoring does not need."""
    preamble = _PREAMBLE.match(text)
    if preamble is None:
        raise ValueError("The trees have no preamble.")
    start = preamble.end()
    for size in map(int, preamble["sizes"].split()):
        _check_tree(text[start : start + size], int(preamble["last_feature"]))
        start += size
    _require(text.startswith(_END, start))
    return text[:start] + _END


def _check_tree(text: str, last_feature: int) -> None:
    _require(text.startswith("Tree=") and text.endswith("\n\n\n"))
    fields = dict(line.split("=") for line in text[:-3].split("\n"))
    _require(all(map(_NUMBERS.fullmatch, fields.values())))
    _require(fields["num_cat"] == fields["is_linear"] == "0" and "shrinkage" in fields)
    leaves = int(fields["num_leaves"])
    _require(len(fields["leaf_value"].split()) == leaves > 0)
    if leaves == 1:
        return
    _require(all(len(fields[name].split()) == leaves for name in _PER_LEAF))
    _require(all(len(fields[name].split()) == leaves - 1 for name in _PER_SPLIT))

    def integers(name: str) -> list[int]:
        return list(map(int, fields[name].split()))

    _require(all(0 <= feature <= last_feature for feature in integers("split_feature")))
    _require(_NUMERICAL_DECISIONS.issuperset(integers("decision_type")))
    # Leaves count down from -1, and splits up from the root at 0. Each but the root is a child exactly once.
    children = sorted(integers("left_child") + integers("right_child"))
    _require(children == [*range(-leaves, 0), *range(1, leaves - 1)])


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("A tree is damaged.")

"""From what a user gave as `plans` to plans that can work together."""

from collections.abc import Mapping, Sequence

from reldl import plans
from reldl.models.fitting.plan import Plan
from reldl.nn.config import GNN
from reldl.utils.errors import Error
from reldl.utils.validation import check_choice

_NAMED: dict[str, type[Plan]] = {
    "auxiliary": plans.Auxiliary,
    "balanced": plans.Balanced,
    "column_selection": plans.ColumnSelection,
    "curriculum": plans.Curriculum,
    "distillation": plans.Distillation,
    "edge_dropping": plans.EdgeDropping,
    "feature_masking": plans.FeatureMasking,
    "importance": plans.Importance,
    "mixup": plans.Mixup,
    "pseudo_labels": plans.PseudoLabels,
    "row_dropping": plans.RowDropping,
}
"""The plans that need no argument."""


def read_plans(given: object, networks: Sequence[GNN], options: Mapping[str, object]) -> list[Plan]:
    """`options` are those of the fit, by the names that `Plan.excludes` uses."""
    listed = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    chosen = list(map(_plan, listed))
    options = {**options, "across": any(network.across for network in networks)}
    for plan in chosen:
        if sum(other.name == plan.name for other in chosen) > 1:
            raise Error(f"`plans` holds {plan.name} twice. Leave one out.")
        if options.get("ranking"):
            raise Error(f"A ranking task takes no `plans`. Leave {plan.name} out.")
        if plan.needs_network and not networks:
            raise Error(
                f'{plan.name} trains a network, and this model is trees alone. Use model="auto" or a GNN.'
            )
        for option in plan.excludes:
            if options.get(option):
                raise Error(f"{plan.name} cannot work with `{option}`. Leave one of them out.")
    # A student learns from the finished model.
    return sorted(chosen, key=lambda plan: isinstance(plan, plans.Distillation))


def _plan(given: object) -> Plan:
    if isinstance(given, str):
        return _NAMED[check_choice("plan", given, _NAMED)]()
    if not isinstance(given, Plan):
        raise Error(
            f"`plans` holds {given!r:.80}. Give names such as 'mixup', or objects such as "
            "reldl.plans.Mixup() and reldl.plans.FineTune(encoder)."
        )
    return given

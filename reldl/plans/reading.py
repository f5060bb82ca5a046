"""From what a user gave as `plans` to plans that can work together."""

import re
from collections.abc import Mapping, Sequence

from reldl import plans
from reldl.models.fitting.plan import Plan
from reldl.nn.config import GNN
from reldl.utils.errors import Error, unknown

_NAMED = {
    re.sub("(?<=.)(?=[A-Z])", "_", name).lower(): getattr(plans, name)
    for name in plans.__all__
    if name not in ("FineTune", "Frozen")
}


def read_plans(given: object, networks: Sequence[GNN], options: Mapping[str, object]) -> list[Plan]:
    """`options` are those of the fit, by the names that `Plan.excludes` uses."""
    listed = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    found = list(map(_plan, listed))
    options = {**options, "across": any(network.across for network in networks)}
    for plan in found:
        if sum(other.name == plan.name for other in found) > 1:
            raise Error(f"`plans` holds {plan.name} twice. Leave one out.")
        if options.get("ranking"):
            raise Error(f"A ranking task takes no `plans`. Leave {plan.name} out.")
        if plan.needs_network and not networks:
            raise Error(
                f'{plan.name} trains a network, and this model is trees alone. Use model="auto" or a GNN.'
            )
        for option in filter(options.get, plan.excludes):
            raise Error(f"{plan.name} cannot work with `{option}`. Leave one of them out.")
    # A student learns from the finished model.
    return sorted(found, key=lambda plan: isinstance(plan, plans.Distillation))


def _plan(given: object) -> Plan:
    if isinstance(given, str):
        if given not in _NAMED:
            raise unknown("plan", given, _NAMED)
        given = _NAMED[given]()
    if not isinstance(given, Plan):
        raise Error(
            f"`plans` holds {given!r:.80}. Give names such as 'mixup', or objects such as "
            "reldl.plans.Mixup() and reldl.plans.FineTune(encoder)."
        )
    return given

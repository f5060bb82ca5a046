"""Any number of fitted estimators, weighted and calibrated on the validation labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from reldl.features.pipeline import ModelInputs
from reldl.models.estimators.base import Attributions, FittedEstimator, Members
from reldl.models.estimators.context import LoadContext
from reldl.models.estimators.registry import registered_estimator
from reldl.models.estimators.weighting import Calibration, fit_calibration, fit_weights, weighted_sum
from reldl.models.training.examples import Examples
from reldl.models.training.objectives import Objective
from reldl.models.training.tensor_files import Stored, under, with_prefix
from reldl.nn.own import Own
from reldl.utils.errors import Error
from reldl.utils.jit import Array

MemberOutputs = dict[str, Tensor]
"""What `decision_function` gave, by member."""


@dataclass(frozen=True)
class Ensemble:
    """The part of a model that computes: `predictions(calibration(sum of weight * member's outputs))`.

    Members are combined before any sigmoid or exp, so their attributions add up in the same way. A model with
    one member is an ensemble too, and is calibrated like any other.
    """

    objective: Objective
    members: Members
    weights: dict[str, float]
    """By member. They add up to 1."""
    calibration: Calibration

    @classmethod
    def fit(
        cls, objective: Objective, members: Members, validation: Examples, outputs: MemberOutputs
    ) -> Self:
        """Weigh and calibrate fitted members by their `outputs` for the validation examples."""
        for name, values in outputs.items():
            _check_outputs(name, values, (len(validation), objective.outputs))
        weights = fit_weights(objective, validation, outputs)
        calibration = fit_calibration(objective, validation, weighted_sum(outputs, weights))
        return cls(objective, members, weights, calibration)

    def refitted(self, members: Members) -> Self:
        """With the same members, trained again on all labels."""
        # The offsets made up for what had changed since training, which has now been learnt.
        return replace(self, members=members, calibration=replace(self.calibration, offsets=[0.0]))

    def combine(self, outputs: MemberOutputs) -> Tensor:
        """The ensemble's outputs, given those of its members."""
        return self.calibration(weighted_sum(outputs, self.weights))

    def decision_function(self, inputs: ModelInputs) -> Tensor:
        return self.combine(member_outputs(self.members, inputs))

    def predict(self, inputs: ModelInputs) -> Array:
        """Probabilities, or values for a regression."""
        return self.objective.predictions(self.decision_function(inputs)).numpy()

    def predictions_by_name(self, outputs: MemberOutputs) -> dict[str, Array]:
        """What the "model" predicts and, if there are several, what each member does alone."""
        named = {"model": self.combine(outputs)}
        if len(outputs) > 1:
            named |= outputs
        return {name: self.objective.predictions(values).numpy() for name, values in named.items()}

    @property
    def tables(self) -> set[str]:
        """The tables that any member reads through the graph."""
        return {table for member in self.members.values() for table in member.tables}

    @property
    def own(self) -> Own:
        """The user's objects, which `state` leaves out and `restore` needs."""
        own: dict[str, Any] = {}
        for member in self.members.values():
            own |= member.estimator.own
        return own

    @property
    def is_on_gpu(self) -> bool:
        return any(member.device.type == "cuda" for member in self.members.values())

    @property
    def can_explain(self) -> bool:
        return all(member.can_explain for member in self.members.values())

    def check_explainable(self) -> None:
        """An explanation that left a member out would not add up to the score."""
        for name, member in self.members.items():
            if not member.can_explain:
                raise Error(
                    f"This model cannot be explained, since its member {name!r} has no `attributions`. Fit "
                    "without that member, or give its estimator that method."
                )

    def attributions(
        self, inputs: ModelInputs, directions: Array, peers: Callable[[], Array] | None = None
    ) -> Attributions:
        """The members' attributions, weighted as their outputs are."""
        self.check_explainable()
        features = np.zeros(inputs.features.shape)
        visits = []
        for name, member in self.members.items():
            weight = self.calibration.slope * self.weights[name]
            attributions = member.attributions(inputs, weight * directions, peers)
            features += attributions.features
            visits += attributions.visits
        return Attributions(features, visits)

    @property
    def embedder(self) -> FittedEstimator:
        """The member whose embeddings are the model's: the first that reads the graph, or else the first."""
        able = [member for member in self.members.values() if member.can_embed]
        if not able:
            raise Error(f'No member of this model ({self}) has embeddings. Add "sage" or "trees" to `model`.')
        return max(able, key=lambda member: bool(member.tables))

    def state(self) -> Stored:
        """Each member under its name, with the registered name of its estimator."""
        members = {}
        tensors: dict[str, Tensor] = {}
        for name, member in self.members.items():
            document, own_tensors = member.state()
            members[name] = {
                "estimator": member.estimator.name,
                "weight": self.weights[name],
                "own": list(member.estimator.own),
                "state": document,
            }
            tensors |= with_prefix(f"members/{name}/", own_tensors)
        calibration = {"slope": self.calibration.slope, "offsets": self.calibration.offsets}
        return {"members": members, "calibration": calibration}, tensors

    @classmethod
    def restore(cls, state: Stored, context: LoadContext) -> Self:
        document, tensors = state
        members = {}
        weights = {}
        for name, stored in document["members"].items():
            estimator = registered_estimator(stored["estimator"])
            own = _own_objects_for(name, document["members"], context.own)
            member_state = stored["state"], under(f"members/{name}/", tensors)
            members[name] = estimator.restore(member_state, replace(context, own=own))
            weights[name] = stored["weight"]
        calibration = Calibration(document["calibration"]["slope"], document["calibration"]["offsets"])
        return cls(context.objective, members, weights, calibration)

    def __str__(self) -> str:
        return " + ".join(member.label for member in self.members.values())


def member_outputs(members: Members, inputs: ModelInputs) -> MemberOutputs:
    return {name: member.decision_function(inputs) for name, member in members.items()}


def _check_outputs(member: str, outputs: object, shape: tuple[int, int]) -> None:
    """Another shape would be broadcast against the other members' outputs, and give nonsense in silence."""
    if isinstance(outputs, Tensor) and outputs.shape[:2] == shape and outputs.dtype == torch.float32:
        return
    found = f"a {type(outputs).__name__}"
    if isinstance(outputs, Tensor):
        found = f"{outputs.dtype} of shape {tuple(outputs.shape)}"
    raise Error(
        f"The `decision_function` of {member!r} returned {found}. Return a float32 tensor of shape {shape}: a "
        "row for each example, and a column for each of `context.objective.outputs`."
    )


def _own_objects_for(name: str, stored_members: Mapping[str, Any], given: Own) -> Own:
    """What was given to `load`, less the objects that only other members were fitted with."""
    of_any_member = {option for stored in stored_members.values() for option in stored["own"]}
    only_of_others = of_any_member.difference(stored_members[name]["own"])
    return {option: value for option, value in given.items() if option not in only_of_others}

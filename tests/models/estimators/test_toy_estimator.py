"""A new estimator needs this one file, and no change to any other."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from polars.testing import assert_frame_equal

import reldl
from reldl.models.estimators import Attributions, Estimator, FittedEstimator, register_estimator
from reldl.models.estimators.registry import ESTIMATORS
from tests.models.estimators import checks
from tests.models.ranking import library

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")


@dataclass(frozen=True)
class Linear(Estimator):
    """A linear model on whether each feature is above its median."""

    name = "linear"

    penalty: float = 0.05

    @property
    def fingerprint(self):
        return f"linear(penalty={self.penalty})"

    def fit(self, train, validation, context):
        medians = torch.tensor(np.median(np.nan_to_num(train.features), 0))
        weights = torch.zeros(len(medians) + 1, context.objective.outputs, requires_grad=True)
        inputs = signs(train.features, medians)
        optimizer = torch.optim.LBFGS([weights], line_search_fn="strong_wolfe")

        def closure():
            optimizer.zero_grad()
            loss = train.losses(context.objective, inputs @ weights).mean()
            loss = loss + self.penalty * weights[1:].square().sum()
            loss.backward()
            return loss

        optimizer.step(closure)
        return self.fitted(medians, weights.detach())

    @classmethod
    def restore(cls, state, context):
        document, tensors = state
        return cls(document["penalty"]).fitted(tensors["medians"], tensors["weights"])

    def varied(self, suggest):
        return replace(self, penalty=suggest.number("penalty", 0.01, 1, log=True))

    def fitted(self, medians, weights):
        return ExplainedLinear(self, medians, weights)


@dataclass
class FittedLinear(FittedEstimator):
    estimator: Linear
    medians: torch.Tensor
    weights: torch.Tensor

    def decision_function(self, inputs):
        return signs(inputs.features, self.medians) @ self.weights

    def state(self):
        return {"penalty": self.estimator.penalty}, {"medians": self.medians, "weights": self.weights}


class ExplainedLinear(FittedLinear):
    def attributions(self, inputs, directions, peers=None):
        slopes = directions @ self.weights.numpy().T
        return Attributions(signs(inputs.features, self.medians).numpy()[:, 1:] * slopes[:, 1:])


class Opaque(Linear):
    """It has only what every estimator must."""

    name = "opaque"

    def fitted(self, medians, weights):
        return FittedLinear(self, medians, weights)


def signs(features, medians):
    """After a column of ones, for the intercept."""
    above = (torch.tensor(features).nan_to_num() - medians).sign()
    return torch.cat([torch.ones(len(above), 1), above], 1)


@pytest.fixture(scope="module", autouse=True)
def registered():
    register_estimator(Linear)
    register_estimator(Opaque)
    yield
    del ESTIMATORS["linear"], ESTIMATORS["opaque"]


@pytest.fixture(scope="module", params=["linear", "opaque"])
def alone(request):
    return checks.fit(request.param)


@pytest.fixture(scope="module")
def ensemble():
    return checks.fit([reldl.GNN(channels=8, neighbors=(4,), max_steps=20), "trees", Linear(penalty=2.0)])


@checks.each_check
def test_it_passes_the_shared_checks(check, alone, tmp_path):
    check(alone, tmp_path)


def test_it_joins_the_ensemble_and_is_saved_loaded_evaluated_and_explained(ensemble, tmp_path):
    db = checks.shop()
    assert ensemble._fitted.ensemble.weights["linear"] > 0
    ensemble.save(tmp_path / "model")
    loaded = reldl.load(tmp_path / "model")
    assert "(sage + trees + linear)" in repr(loaded)
    scores = loaded.predict(db)
    assert_frame_equal(scores, ensemble.predict(db), check_exact=True)
    assert list(loaded.evaluate().others)[:3] == ["network", "trees", "linear"]
    assert loaded.evaluate(db=db)["auroc"] == pytest.approx(ensemble.evaluate()["auroc"], abs=1e-4)
    explanation = loaded.explain(db, scores["customer_id"][0])
    assert explanation.score == pytest.approx(scores["prediction"][0], abs=1e-5)
    assert explanation.rows.height


def test_its_file_says_what_to_import(ensemble, tmp_path, monkeypatch):
    ensemble.save(tmp_path / "model")
    monkeypatch.delitem(ESTIMATORS, "linear")
    with pytest.raises(reldl.Error, match=r"'linear'.* Import the module that registers it"):
        reldl.load(tmp_path / "model")
    with pytest.raises(reldl.Error, match="Linear is not registered"):
        checks.fit(Linear())


def test_one_member_without_attributions_is_named():
    model = checks.fit(["trees", "opaque"])
    with pytest.raises(reldl.Error, match="its member 'opaque' has no `attributions`"):
        model.explain(checks.shop(), model.predict(checks.shop())["customer_id"][0])


def test_a_search_varies_each_member_and_a_checkpoint_takes_it(tmp_path):
    first = checks.fit(["linear", "linear"], search=2, checkpoint=tmp_path)
    again = checks.fit(["linear", "linear"], search=2, checkpoint=tmp_path)
    assert_frame_equal(again.predict(checks.shop()), first.predict(checks.shop()), check_exact=True)


@pytest.mark.slow
def test_it_ranks_by_the_features_of_pairs():
    model = reldl.fit(library.connect(), library.task(), model=["linear", reldl.Trees(max_rounds=10)])
    others = model.evaluate().others
    assert others["linear"]["map"] > others["popularity"]["map"]


@pytest.mark.parametrize("name", ["trees", "constant", "two words"])
def test_a_name_that_is_taken_or_unusable_is_refused(name):
    with pytest.raises(reldl.Error, match="`name`"):
        register_estimator(type("Other", (Linear,), {"name": name}))


def test_a_subclass_that_would_load_as_its_parent_is_refused():
    with pytest.raises(reldl.Error, match="Child is not registered"):
        checks.fit(type("Child", (Linear,), {})())


def test_an_estimator_without_default_settings_has_no_preset(monkeypatch):
    monkeypatch.setattr(Opaque, "__init__", lambda self, penalty: None)
    with pytest.raises(reldl.Error, match="Unknown model 'opaque'"):
        checks.fit(["trees", "opaque"])


@pytest.mark.parametrize("spoil", [torch.Tensor.ravel, torch.Tensor.double, torch.Tensor.numpy])
def test_outputs_of_another_shape_or_type_are_refused(spoil, monkeypatch):
    right = FittedLinear.decision_function
    monkeypatch.setattr(FittedLinear, "decision_function", lambda *arguments: spoil(right(*arguments)))
    with pytest.raises(reldl.Error, match=r"of 'linear' returned .* Return a float32 tensor"):
        checks.fit("linear")

"""What must hold of every estimator. Each check takes a model whose only member it is."""

import json
import pickle

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import reldl
from tests.shops import CHURN, database


def shop():
    return database(300)


def fit(model, **options):
    return reldl.fit(shop(), CHURN, model=model, **options)


def member_of(model):
    (member,) = model._fitted.ensemble.members.values()
    return member


def check_it_learns(model, tmp_path):
    assert model.evaluate("val")["auroc"] > 0.6


def check_a_seed_gives_one_model(model, tmp_path):
    again = fit(member_of(model).estimator)
    assert_frame_equal(again.predict(shop()), model.predict(shop()), check_exact=True)


def check_a_score_ignores_order_and_batch(model, tmp_path):
    scores = model.predict(shop())
    some = scores.reverse().gather_every(7)
    assert_frame_equal(model.predict(shop(), some["customer_id"]), some, abs_tol=1e-5)


def check_its_state_is_plain_and_complete(model, tmp_path):
    member = member_of(model)
    document, _ = member.state()
    json.dumps(document)
    model.save(tmp_path / "model")
    for copy in (reldl.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_frame_equal(copy.predict(shop()), model.predict(shop()), check_exact=True)
        assert member_of(copy).estimator.fingerprint == member.estimator.fingerprint
        assert repr(copy) == repr(model)


def check_its_fingerprint_holds_no_address(model, tmp_path):
    assert " at 0x" not in member_of(model).estimator.fingerprint


def check_it_refits_without_validation(model, tmp_path):
    refitted = fit(member_of(model).estimator, refit=True)
    assert "refitted" in refitted.notes[-1]
    assert refitted.predict(shop())["prediction"].is_between(0, 1).all()


def check_it_explains_or_says_that_it_cannot(model, tmp_path):
    key, score = model.predict(shop()).select("customer_id", "prediction").row(0)
    if not member_of(model).can_explain:
        for call in (lambda: model.explain(shop(), key), model.importance):
            with pytest.raises(reldl.Error, match="has no `attributions`"):
                call()
        return
    explanation = model.explain(shop(), key)
    assert explanation.score == pytest.approx(score, abs=1e-5)
    assert explanation.columns.height
    assert model.importance()["importance"].sum() == pytest.approx(1)


def check_it_embeds_or_says_that_it_cannot(model, tmp_path):
    if not member_of(model).can_embed:
        with pytest.raises(reldl.Error, match="has embeddings"):
            model.embed(shop())
        return
    points = model.embed(shop())["embedding"]
    assert np.isfinite(points.to_numpy()).all() and points.n_unique() > 1
    assert model.embed(shop(), [])["embedding"].dtype == points.dtype


def check_it_has_a_report(model, tmp_path):
    model.report(tmp_path / "report.html")
    assert model._repr_html_()


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]
each_check = pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__.removeprefix("check_"))

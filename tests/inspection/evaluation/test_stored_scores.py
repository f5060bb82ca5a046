import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import reldl
from tests.shops import CHURN, churn_model, database


@pytest.fixture(scope="module")
def scores():
    return pl.concat(churn_model().predict(database(), at=at) for at in ("2023-12-01", "2023-12-20"))


def test_stored_scores_meet_their_outcomes_once_the_window_closes(scores):
    # Not what the model would say now, and one entity has since been deleted.
    stored = scores.with_columns(prediction=1 - pl.col("prediction"))
    stored = pl.concat([stored, stored.head(1).with_columns(customer_id=pl.lit(-5, pl.Int64))]).reverse()
    joined = stored.join(CHURN.labels(database()), on=["customer_id", "cutoff"])
    evaluation = churn_model().evaluate(db=database(), scores=stored)
    assert evaluation["auroc"] == pytest.approx(roc_auc_score(joined["label"], joined["prediction"]))
    assert f"{stored.height - joined.height} of {stored.height} scores have no outcome" in repr(evaluation)
    assert "A baseline wins" in repr(evaluation)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.tail(5), "None of the 5 scores has an outcome yet"),
        (lambda x: x.drop("prediction"), "no column 'prediction'"),
        (lambda x: pl.concat([x, x]), "twice at one cutoff"),
        (lambda x: x.with_columns(prediction=100 * pl.col("prediction")), "outside 0 to 1"),
        (lambda x: x.with_columns(prediction=None), "not a number"),
        (lambda x: "scores.parquet", "is a str"),
    ],
)
def test_bad_scores_are_named(scores, change, message):
    with pytest.raises(reldl.Error, match=message):
        churn_model().evaluate(db=database(), scores=change(scores))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.evaluate(by="region"), "Pass the database as `db`"),
        (lambda model: model.evaluate(database()), "Pass a database as `db=`"),
        (lambda model: model.evaluate(db=database(), by="regoin"), "Unknown column 'regoin'"),
        (lambda model: model.evaluate().by_segment(), "no segments"),
    ],
)
def test_bad_calls_are_named(call, message):
    with pytest.raises(reldl.Error, match=message):
        call(churn_model())

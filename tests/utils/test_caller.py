"""Where warnings point."""

import pytest

import reldl
from reldl.utils.caller import warn
from tests.shops import CHURN, database


def test_a_warning_points_past_every_frame_of_reldl():
    inside = {"__name__": "reldl.api.model", "warn": warn}
    exec("def outer(): inner()\ndef inner(): warn('Careful.', FutureWarning)", inside)
    with pytest.warns(FutureWarning, match="Careful") as caught:
        inside["outer"]()
    assert caught[0].filename == __file__


def test_a_model_warns_at_the_line_that_called_it():
    db = database(300)
    model = reldl.fit(db, CHURN, model=reldl.Trees(max_rounds=1))
    for method in (model.predict, model.predict_batches, model.drift):
        with pytest.warns(reldl.InSampleWarning) as caught:
            method(db, at="2023-07-01")
        assert {warning.filename for warning in caught} == {__file__}

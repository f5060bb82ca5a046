"""What a release stored opens in every later one, and gives the same scores."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import reldl
from reldl.model_file import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_and_schema_give_their_stored_scores(version):
    db = reldl.connect(STORED / "synthetic_shop", schema=STORED / f"schema_{version}.yaml")
    model = reldl.load(STORED / f"churn_{version}.model")
    assert_frame_equal(model.predict(db), pl.read_parquet(STORED / f"scores_{version}.parquet"), abs_tol=1e-5)
    assert model.schema == db.schema
    assert 0.5 < model.evaluate()["auroc"] <= 1
    assert model.importance().height and model.audit().height

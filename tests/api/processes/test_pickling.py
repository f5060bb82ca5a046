import copy
import pickle
import shutil
import threading
from pathlib import Path

import cloudpickle
import pytest
from polars.testing import assert_frame_equal

import reldl
from reldl.models.training.tensor_files import Format
from tests.stored import cases, databases

STORED = Path(__file__).parents[2] / "stored" / "format_1"

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")


@pytest.mark.parametrize("name", ["blend", "ranking_towers", "frozen_links"])
def test_a_pickled_model_gives_the_same_scores(name):
    model = reldl.load(STORED / f"{name}.model")
    db = databases.connect(cases.MODELS[name].data)
    scores = model.predict(db)
    for other in copy.deepcopy(model), pickle.loads(cloudpickle.dumps(model)):
        assert_frame_equal(other.predict(db), scores, check_exact=True)


def test_own_objects_travel_with_a_pickle_even_as_lambdas():
    own = cases.MODELS["own_parts"].own | {"conv": lambda channels: cases.own_conv(channels)}
    model = reldl.load(STORED / "own_parts.model", **own)
    db = databases.connect("shop")
    assert_frame_equal(pickle.loads(pickle.dumps(model)).predict(db), model.predict(db), check_exact=True)


def test_an_own_object_that_cannot_be_pickled_points_to_save():
    lock = threading.Lock()
    own = cases.MODELS["own_parts"].own | {"text": lambda texts: lock and cases.own_text(texts)}
    with pytest.raises(reldl.Error, match=r"`text` cannot be pickled.*model\.save"):
        pickle.dumps(reldl.load(STORED / "own_parts.model", **own))


def test_a_pickle_is_read_as_a_file_is(monkeypatch):
    model = reldl.load(STORED / "multiclass_trees.model")
    with monkeypatch.context() as later_version:
        later_version.setattr("reldl.api.model_file._FORMAT", Format("model", 99, 0o666, ""))
        sent = pickle.dumps(model)
    with pytest.raises(reldl.Error, match="Upgrade reldl"):
        pickle.loads(sent)


def test_a_pickle_holds_nothing_of_the_source(tmp_path):
    source = shutil.copytree(databases.DATA / "people", tmp_path / "hunter2")
    model = reldl.fit(reldl.connect(source), "income", model=reldl.Trees(max_rounds=2))
    assert b"hunter2" not in pickle.dumps(model)


def test_a_pretrained_encoder_pickles():
    encoder = reldl.Pretrained.load(STORED / "links.encoder")
    # The repr holds a digest of the weights and settings.
    assert repr(pickle.loads(pickle.dumps(encoder))) == repr(encoder)

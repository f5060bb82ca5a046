import os
import stat
import sys
from collections import deque
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import reldl
from reldl.features.encoding import embedders
from reldl.features.encoding.embedded import Embedded
from reldl.features.encoding.embedders import Embedder, _cache_folder, embedder_for

MINI = "sentence-transformers/all-MiniLM-L6-v2"
SCHEMA = {"notes": {"primary_key": "id", "time": "at", "types": {"note": "text"}, "keep": ["note"]}}
TASK = reldl.Task("SELECT id, good FROM notes", entity="notes", horizon="1d")


class Lengths:
    def __init__(self):
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        torch.rand(1)
        return torch.tensor([[len(x), x.count("a")] for x in texts])


def notes(texts, good):
    at = [datetime(2024, 1, 1) + timedelta(hours=10 * i) for i in range(len(texts))]
    return pl.DataFrame({"id": range(len(texts)), "at": at, "note": texts, "good": good})


def fit(db, text):
    config = reldl.GNN(text=text, channels=8, aggregates=0, max_steps=40, learning_rate=0.02)
    return reldl.fit(db, TASK, model=config)


def scores(model, db):
    return model.predict(db, range(380, 400))


@pytest.fixture(autouse=True)
def fresh_caches(tmp_path, monkeypatch):
    monkeypatch.setattr(embedders, "_recent", deque())
    monkeypatch.setattr(embedders, "_cache_folder", lambda: tmp_path / "cache")


def test_each_distinct_text_is_embedded_once_and_missing_text_is_zero():
    lengths, cells = Lengths(), pl.Series(["a", None, "bb", " ", "a", "aaa"] + [str(i) for i in range(600)])
    state = torch.get_rng_state()
    (first,) = Embedded.fit_with(cells, embedder_for(lengths)).encode(cells)
    (again,) = Embedded.fit_with(cells, embedder_for(lengths)).encode(cells.reverse())
    assert len(lengths.seen) == len(set(lengths.seen)) and torch.get_rng_state().equal(state)
    np.testing.assert_array_equal(first, again[::-1])
    assert first.any(1)[:6].tolist() == [True, False, True, False, True, True]


def test_columns_without_text_and_functions_that_know_only_some_texts():
    known, nothing = {"a": [1.0], "b": [3.0]}, pl.Series([None, ""])
    embedder = embedder_for(lambda texts: [known[x] for x in texts])
    encoding = Embedded.fit_with(pl.Series(["a", "b"]), embedder)
    assert encoding.encode(pl.Series(["b", None]))[0].tolist() == [[1], [0]]
    assert encoding.encode(nothing)[0].tolist() == [[0], [0]]
    assert Embedded.fit_with(nothing, embedder).stats("note") == {}


@pytest.mark.parametrize(
    ("embed", "message"),
    [
        (lambda texts: [1.0] * len(texts), r"the shape \[2\] for 2 texts"),
        (lambda texts: np.ones((3, 2)), r"the shape \[3, 2\] for 2 texts"),
        (lambda texts: [[1.0] * len(x) for x in texts], "no matrix of numbers"),
        (lambda texts: np.full((len(texts), 2), np.nan), "NaN or infinity"),
        (lambda texts: np.ones((len(texts), len(texts))), "length 1, where 2 was expected"),
    ],
)
def test_a_wrong_matrix_is_named(embed, message):
    with pytest.raises(reldl.Error, match=message):
        Embedded.fit_with(pl.Series(["a", "bb"]), embedder_for(embed)).encode(pl.Series(["c"]))


@pytest.mark.parametrize("damage", ["file", "folder"])
def test_an_unusable_cache_is_done_without(tmp_path, damage):
    (tmp_path / "junk").write_bytes(b"no database" * 100)
    file = tmp_path / "junk" if damage == "file" else tmp_path / "junk" / "cache"
    assert Embedder(Lengths(), "lengths", file)(pl.Series(["aab"])).tolist() == [[3, 2]]


def test_a_user_with_no_home_has_no_cache_folder_unless_one_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert _cache_folder() is None
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert _cache_folder() == tmp_path / "reldl"


@pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")
def test_each_function_gets_its_own_embeddings_and_is_needed_again(tmp_path):
    def digit(place):
        return lambda texts: [[ord(x[place])] for x in texts]

    numbers = np.random.default_rng(0).integers(100, 1000, 400)
    notes([str(x) for x in numbers], numbers % 10 > 4).write_parquet(tmp_path / "notes.parquet")
    db = reldl.connect(tmp_path, schema=SCHEMA, snapshot=tmp_path.with_name(f"{tmp_path.name}-snapshot"))
    blind, seeing = fit(db, digit(1)), fit(db, digit(2))
    assert blind.evaluate()["auroc"] < 0.8 and seeing.evaluate()["auroc"] > 0.99
    seeing.save(file := tmp_path / "model")
    assert_frame_equal(scores(reldl.load(file, text=digit(2)), db), scores(seeing, db))
    with pytest.raises(reldl.Error, match="your own `text`"):
        reldl.load(file)
    with pytest.raises(reldl.Error, match="does not give the embeddings that this model was fitted on"):
        reldl.load(file, text=digit(1))


def test_a_model_name_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(reldl.Error, match="pip install sentence-transformers"):
        reldl.GNN(text=MINI)


@pytest.fixture(scope="module")
def mini():
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(MINI)
    except OSError as error:
        if os.environ.get("RELDL_REQUIRE_SERVERS") == "1":
            raise
        pytest.skip(f"{MINI} cannot be fetched: {error}")


def test_a_pretrained_model_is_cached_privately_and_by_its_weights(mini, tmp_path, monkeypatch):
    texts = pl.Series(["a secret", "a much longer sentence, which pads the other one " * 5])
    found = embedder_for(MINI)(texts)
    np.testing.assert_allclose(found, [mini.encode(x) for x in texts], atol=1e-5, rtol=0)
    (file,) = (tmp_path / "cache").iterdir()
    assert [stat.S_IMODE(x.stat().st_mode) for x in (file.parent, file)] == [0o700, 0o600]
    assert b"secret" not in file.read_bytes()

    embedders._recent.clear()  # As in another process.
    monkeypatch.setattr(type(mini), "encode", lambda self, texts, **_: np.ones((len(texts), 384)))
    np.testing.assert_array_equal(embedder_for(MINI)(texts), found)
    with torch.no_grad():
        next(mini.parameters())[1] += 1  # A token that no text has.
    mini.save(str(tmp_path / "tuned"), create_model_card=False)
    assert (embedder_for(str(tmp_path / "tuned"))(texts) == 1).all()
    with pytest.raises(reldl.Error, match="Cannot load the `text` model"):
        embedder_for(str(tmp_path / "cache"))
    with pytest.raises(reldl.Error, match="Give its `encode` method"):
        reldl.GNN(text=mini)
    assert embedder_for(mini.encode) is embedder_for(mini.encode)


@pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")
def test_a_pretrained_model_knows_words_that_training_never_saw(mini, tmp_path):
    early = [
        "dog",
        "truck",
        "cat",
        "bus",
        "horse",
        "car",
        "sheep",
        "train",
        "rabbit",
        "van",
        "lion",
        "bicycle",
    ]
    late = ["zebra", "taxi", "goat", "motorcycle", "wolf", "tram", "otter", "lorry"]
    frame = notes(early * 28 + late * 8, [True, False] * 200)
    db = reldl.connect({"notes": frame}, schema=SCHEMA)
    fit(db, MINI).save(tmp_path / "model")
    found = scores(reldl.load(tmp_path / "model"), db)["prediction"]
    assert found[::2].min() > found[1::2].max()

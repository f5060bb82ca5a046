from datetime import datetime

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.features.encoding.columns import Category, Number, Tags, Text, Time, Vector


def encode(kind, training, later):
    return kind.fit(pl.Series("c", training)).encode(pl.Series("c", later))


def test_numbers_keep_their_order_beyond_the_training_range():
    scores, missing = encode(Number, [1.0, None, 3.0, 7.0], [-1e300, 0.0, 1.0, 2.0, 7.0, 8.0, 70.0, 1e300])
    assert (np.diff(scores) > 0).all()
    assert np.abs(scores).max() < 4
    assert not missing.any()


def test_missing_and_infinite_numbers_are_flagged():
    scores, missing = encode(Number, [1.0, None, 3.0], [None, float("inf"), float("nan"), 3.0])
    assert missing.tolist() == [1, 1, 1, 0]
    assert scores[:3].tolist() == [0, 0, 0]


@pytest.mark.parametrize("training", [[5.0, 5.0], [None, None], []])
def test_numbers_that_never_varied_stay_small(training):
    scores = Number.fit(pl.Series(training, dtype=pl.Float64)).encode(pl.Series([5.0, 1e9, None]))[0]
    assert np.abs(scores).max() <= 1


def test_skewed_numbers_become_normal():
    values = np.random.default_rng(0).lognormal(0, 3, 5000)
    (scores,) = encode(Number, values, values)
    np.testing.assert_allclose(np.quantile(scores, [0.16, 0.5, 0.84]), [-1, 0, 1], atol=0.05)


def test_codes_stay_apart_and_unseen_ones_count_as_missing():
    (codes,) = encode(Category, ["007", "07", "7", "7"], ["7", "007", "07", "new", None])
    assert codes.tolist() == [0, 1, 2, -1, -1]


@pytest.mark.parametrize("later", [[1, 0], [1.0, 0.0], [True, False], ["1", "0"]])
def test_a_category_is_the_same_in_any_storage_type(later):
    assert encode(Category, [1, 1, 0], later)[0].tolist() == [0, 1]


def test_lists_keep_their_known_items():
    ((codes, rows),) = encode(Tags, [["a", "b"], ["a"]], [["b", "new", "a"], None, [], ["a"]])
    assert (codes.tolist(), rows.tolist()) == ([1, 0, 0], [0, 0, 3])


def test_years_are_held_to_the_training_range():
    (fields,) = encode(Time, [datetime(2000, 1, 1), datetime(2010, 1, 1)], [datetime(1950, 3, 2, 4), None])
    assert fields.tolist() == [[2000, 2, 1, 3, 4, 0, 0], [-1] * 7]


def test_similar_texts_lie_close():
    texts = [
        "Cheap flights to Paris",
        "cheap FLIGHT to paris!",
        "visa rules for Japan",
        "東京の天気",
        None,
        " ",
    ]
    (vectors,) = encode(Text, texts, texts)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 1, 1, 1, 0, 0], atol=1e-5)
    assert vectors[0] @ vectors[1] > 0.7 > 0.4 > vectors[0] @ vectors[2]


def test_a_vector_of_another_length_is_an_error():
    with pytest.raises(reldl.Error, match="'c' holds a vector of length 3, where 2"):
        encode(Vector, [[1.0, 2.0], [2.0, 0.0]], [[1.0, 2.0, 3.0]])

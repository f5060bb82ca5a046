import math

import numpy as np
import pytest

import reldl
from reldl.utils.validation import check_count, check_fraction, check_number

NO_NUMBERS = ["1", None, True, np.True_, [1], np.array([1, 2]), math.nan, math.inf, 10**400, 1j]


@pytest.mark.parametrize("check", [check_count, check_number, check_fraction])
@pytest.mark.parametrize("value", [*NO_NUMBERS, -1], ids=lambda value: f"{value!r:.20}")
def test_a_bad_value_is_an_error_that_names_the_option(check, value):
    with pytest.raises(reldl.Error, match=r"^`size` is .*\. Give a "):
        check("size", value)


def test_numpy_numbers_become_python_numbers():
    found = [
        check_count("a", np.int64(3)),
        check_number("b", np.uint8(2)),
        check_fraction("c", np.float32(0.5)),
    ]
    assert repr(found) == "[3, 2, 0.5]"


def test_the_bounds():
    assert check_count("a", 0) == check_number("a", 0) == check_fraction("a", 0) == 0
    assert check_count("a", 5, least=5, most=5) == 5
    refused = {
        "a whole number of 0 or more": lambda: check_count("a", 2.0),
        "a whole number of 1 or more": lambda: check_count("a", 0, least=1),
        "a whole number from 0 to 5": lambda: check_count("a", 6, most=5),
        "a positive number": lambda: check_number("a", 0, positive=True),
        "but not including, 1": lambda: check_fraction("a", 1),
        "The `a` of Plan is 0. Give a share above 0": lambda: check_fraction(
            "a", 0, positive=True, of="Plan"
        ),
    }
    for message, call in refused.items():
        with pytest.raises(reldl.Error, match=message):
            call()

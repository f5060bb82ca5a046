import warnings

import polars as pl
import pytest

import reldl


@pytest.mark.parametrize("pattern", ["{}", "2024-01-01 {:02}:30:00"])
def test_cells_that_cannot_be_read_are_counted_but_blanks_are_not(pattern):
    cells = [pattern.format(number % 24) for number in range(300)]
    kind = "number" if pattern == "{}" else "time"

    def read(*odd):
        frame = pl.DataFrame({"value": [*cells, *odd]})
        return reldl.connect(frame, schema={"data": {"types": {"value": kind}}}).snapshot().frames["data"]

    with pytest.warns(
        UserWarning, match=r"column 'value' of table 'data' .* 2 of its 302 values are like 'pending'"
    ):
        assert read("pending", "pending")["value"].null_count() == 2
    with warnings.catch_warnings(action="error"):
        assert read("", "N/A")["value"].null_count() == 2

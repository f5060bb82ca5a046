import io
import sys

import pytest

from reldl.display.chart import Chart


@pytest.mark.parametrize(("encoding", "spark"), [("utf-8", "▁█"), ("cp1252", "_@"), ("ascii", "_@")])
def test_a_chart_prints_in_the_marks_that_the_console_has(encoding, spark, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    print(Chart("Sales", "day", {"all": [(0, 0), (1, 1)]}).text())
    assert spark in console.buffer.getvalue().decode(encoding)

import io
import sys

import pytest

from reldl.utils.views.chart import Chart
from reldl.utils.views.view import Note, View


@pytest.mark.parametrize(
    ("encoding", "spark", "words"),
    [("utf-8", "▁█", "é 東…"), ("cp1252", "_@", r"é \u6771~"), ("ascii", "_@", r"\xe9 \u6771~")],
)
def test_a_view_prints_in_the_characters_that_the_console_has(encoding, spark, words, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    print(View("Sales", [Chart("Sales", "day", {"all": [(0, 0), (1, 1)]}), Note("é 東…")]))
    printed = console.buffer.getvalue().decode(encoding)
    assert spark in printed and words in printed

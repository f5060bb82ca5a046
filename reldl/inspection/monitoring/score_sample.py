"""Enough of a stream of scores to measure their drift."""

import polars as pl

_MOST_ROWS = 200_000


class ScoreSample:
    """Evenly spaced `rows` of the frames added so far, which had `count` rows in all."""

    def __init__(self) -> None:
        self.rows = pl.DataFrame()
        self.count = 0
        self._stride = 1

    def add(self, frame: pl.DataFrame) -> None:
        first = -self.count % self._stride
        self.rows = self.rows.vstack(frame.gather_every(self._stride, first))
        self.count += frame.height
        while self.rows.height > _MOST_ROWS:
            self.rows = self.rows.gather_every(2)
            self._stride *= 2

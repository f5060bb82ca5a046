"""Enough of a stream of scores to measure their drift."""

import polars as pl

_MOST_ROWS = 200_000


class ScoreSample:
    """Evenly spaced rows of the frames added so far."""

    def __init__(self) -> None:
        self.rows, self.count, self._stride = pl.DataFrame(), 0, 1

    def add(self, frame: pl.DataFrame) -> pl.DataFrame:
        self.rows = self.rows.vstack(frame.gather_every(self._stride, -self.count % self._stride))
        self.count += frame.height
        while self.rows.height > _MOST_ROWS:
            self.rows, self._stride = self.rows.gather_every(2), 2 * self._stride
        return frame

"""Scores in batches, all gathered and checked before the destination is touched."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import polars.selectors as cs

from reldl_connectors.errors import ConnectorError, explained, listing


@dataclass(frozen=True)
class Scores:
    parts: list[pl.LazyFrame]
    empty: pl.DataFrame
    """The columns and their types."""

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (part.collect() for part in self.parts)

    def lazy(self) -> pl.LazyFrame:
        return pl.concat(self.parts)

    def cutoffs(self) -> pl.Series:
        return self.lazy().select("cutoff").unique().collect(engine="streaming").to_series()


@contextmanager
def gathered(frames: pl.DataFrame | Iterable[pl.DataFrame]) -> Iterator[Scores]:
    """Batches wait in temporary files.

    Making them may take hours, may fail, and may read the very database that they are bound for,
    so no transaction or lock is held meanwhile.
    """
    if isinstance(frames, pl.DataFrame):
        frame = _checked(frames)
        yield Scores([frame.lazy()], frame.clear())
        return
    if not isinstance(frames, Iterable):
        raise _not_frames(frames)
    with TemporaryDirectory(prefix="reldl-scores-") as folder:
        files, schema = [], pl.Schema()
        for i, frame in enumerate(frames):
            if not isinstance(frame, pl.DataFrame):
                raise _not_frames(frame if i else frames)
            frame = _checked(frame)
            schema = _agreed(schema or frame.schema, frame.schema)
            files.append(Path(folder, f"{i}.arrow"))
            with explained(f"Cannot keep the scores in {folder} until all are there (TMPDIR moves it)"):
                frame.write_ipc(files[-1], compression="lz4")
        if not files:
            raise ConnectorError("There are no frames of scores. An iterator can be written only once.")
        parts = [pl.scan_ipc(file, glob=False).select(cs.by_name(*schema)).cast(schema) for file in files]
        yield Scores(parts, schema.to_frame())


def _not_frames(given: object) -> ConnectorError:
    return ConnectorError(
        f"The scores must come first, as a Polars frame or several; got a {type(given).__name__}. "
        "Convert a pandas frame with polars.from_pandas."
    )


def _agreed(earlier: pl.Schema, later: pl.Schema) -> pl.Schema:
    """The columns of both. One that holds only nulls takes the other's type."""
    for name in {*earlier, *later}:
        types = {earlier.get(name), later.get(name)}
        if None in types or len(types - {pl.Null()}) > 1:
            raise ConnectorError(
                f"The frames of scores differ in column {name!r}. Give each the same columns and types."
            )
    return pl.Schema({name: later[name] if x == pl.Null else x for name, x in earlier.items()})


def _checked(scores: pl.DataFrame) -> pl.DataFrame:
    """With cutoffs in naive UTC, and in types that mean the same in every destination."""
    if scores.schema.get("cutoff") not in (pl.Datetime, pl.Date) or scores["cutoff"].has_nulls():
        raise ConnectorError(
            "The scores need a time in column 'cutoff' of every row, which says what a rerun replaces. "
            f"Their columns are {listing(scores.columns)}."
        )
    cutoff = pl.col("cutoff")
    if scores.schema["cutoff"] == pl.Datetime:
        cutoff = cutoff.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    with explained("Cannot store the scores"):
        return scores.with_columns(
            cutoff.cast(pl.Datetime("us")),
            cs.float().fill_nan(None),
            (cs.categorical() | cs.enum()).cast(pl.String),
            cs.by_dtype(pl.Int128, pl.UInt128).cast(pl.Decimal(38, 0)),
            cs.array().arr.to_list(),
        )

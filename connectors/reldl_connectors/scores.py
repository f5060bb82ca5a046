"""Scores in batches, all gathered and checked before the destination is touched."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import polars as pl
import polars.selectors as cs

from reldl_connectors.batches import concat
from reldl_connectors.errors import ConnectorError, explained, listing
from reldl_connectors.opening import is_frame, open_source
from reldl_connectors.source import Selection

Replace = Literal["rows", "cutoffs"]


@dataclass(frozen=True)
class Scores:
    """What a sink is given to write. Iterating over it gives one frame at a time, as often as is needed."""

    parts: list[pl.LazyFrame]
    empty: pl.DataFrame
    """The columns and their types."""
    replace: Replace

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (part.collect() for part in self.parts)

    def lazy(self) -> pl.LazyFrame:
        return pl.concat(self.parts)

    def values_of(self, columns: list[str]) -> Iterator[pl.DataFrame]:
        """The combinations of values in these columns, a batch at a time."""
        for part in self.parts:
            yield part.select(cs.by_name(columns)).unique(maintain_order=True).collect()

    def are_unique_in(self, columns: list[str]) -> bool:
        """Whether every row has a value in each of these columns, and no two rows have the same ones."""
        values = self.lazy().select(cs.by_name(columns))
        rows = values.select(pl.len()).collect().item()
        distinct = values.drop_nulls().unique().select(pl.len()).collect(engine="streaming").item()
        return bool(rows == distinct)

    def longest_in(self, column: str) -> int:
        """The most bytes that a value takes in a column of text or binary values."""
        sizes = self.lazy().select(cs.by_name(column).cast(pl.Binary).bin.size().max())
        return int(sizes.collect(engine="streaming").item() or 0)


@contextmanager
def gathered(frames: Any, replace: Replace) -> Iterator[Scores]:
    """One frame or several. Batches wait in temporary files.

    Making them may take hours, may fail, and may read the very database that they are bound for,
    so no transaction or lock is held meanwhile.
    """
    if is_frame(frames):
        frame = _checked(frames)
        yield Scores([frame.lazy()], frame.clear(), replace)
        return
    if not isinstance(frames, Iterable):
        raise _not_frames(frames)
    with TemporaryDirectory(prefix="reldl-scores-", ignore_cleanup_errors=True) as folder:
        files: list[Path] = []
        schema = pl.Schema()
        for given in frames:
            if not is_frame(given):
                raise _not_frames(given if files else frames)
            frame = _checked(given)
            schema = _agreed(schema or frame.schema, frame.schema)
            files.append(Path(folder, f"{len(files)}.arrow"))
            with explained(f"Cannot keep the scores in {folder} until all are there (TMPDIR moves it)"):
                frame.write_ipc(files[-1], compression="lz4")
        if not files:
            raise ConnectorError("There are no frames of scores. An iterator can be written only once.")
        parts = [pl.scan_ipc(file, glob=False).select(cs.by_name(*schema)).cast(schema) for file in files]
        yield Scores(parts, schema.to_frame(), replace)


def _not_frames(given: object) -> ConnectorError:
    return ConnectorError(
        f"The scores must come first, as a Polars, pandas or Arrow frame or several; got a {type(given).__name__}."
    )


def _agreed(earlier: pl.Schema, later: pl.Schema) -> pl.Schema:
    """The columns of both. One that holds only nulls takes the other's type."""
    for name in {*earlier, *later}:
        types = {earlier.get(name), later.get(name)}
        if None in types or len(types - {pl.Null()}) > 1:
            raise ConnectorError(
                f"The frames of scores differ in column {name!r}. Give each the same columns and types."
            )
    return pl.Schema({name: later[name] if dtype == pl.Null else dtype for name, dtype in earlier.items()})


def _as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    # As a source, so that a named index and Python objects come out as they do in `connect`.
    source = open_source({"scores": frame})
    columns = tuple(source.catalog().tables["scores"].columns)
    return pl.DataFrame(concat(batch for _, batch in source.read([Selection("scores", columns)])))


def _checked(frame: Any) -> pl.DataFrame:
    """With cutoffs in naive UTC, and in types that mean the same in every destination."""
    with explained(f"The scores must be a frame of columns, and this {type(frame).__name__} cannot be read"):
        scores = _as_polars(frame)
    if scores.schema.get("cutoff") not in (pl.Datetime, pl.Date) or scores["cutoff"].has_nulls():
        raise ConnectorError(
            "The scores need a time in column 'cutoff' of every row, which says what a rerun replaces. "
            f"Their columns are {listing(scores.columns)}. Where the data has no time, put the day of scoring there."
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

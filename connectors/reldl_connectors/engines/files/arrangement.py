"""Whether the files in a folder are the parts of one table, or tables of their own.

Parts are named alike but for their numbering, and share most of their columns. Where only the names or only
the columns say so, the verdict is a guess, and the user is told.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path

from reldl_connectors.engines.files.formats import is_named_as_a_table, suffix_of, table_name
from reldl_connectors.engines.files.parts import Part, PartReader
from reldl_connectors.engines.files.tree import Directory
from reldl_connectors.errors import ConnectorError

_NUMBERING = re.compile(
    r"""(?x) [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}  # A UUID.
    | \d{8}_\d{6}_\d{5}_[0-9a-z]{5}  # Athena's query.
    | _copy_\d+  # Hive's later inserts.
    | (?<![^\W_]) ( (?=[a-f]*\d)[0-9a-f]{4,}  # A hash.
      | jan(uary)? | feb(ruary)? | mar(ch)? | apr(il)? | may | june? | july? | aug(ust)? | sep(t|tember)?
      | oct(ober)? | nov(ember)? | dec(ember)? ) (?![^\W\d_])
    | \d+"""
)
_WRITERS_WORDS = frozenset(
    {"batch", "bucket", "chunk", "data", "export", "file", "part", "run", "shard", "tid", "week"}
    | {"brotli", "gz", "gzip", "lz", "parquet", "snappy", "zst", "zstd"}
)
_SHARD = re.compile(
    r"""(?x) (?P<table>.*?) [-_.]?
    ( 0\d{11}  # BigQuery.
    | _\d(_(0|[1-9]\d*)){2}(\.snappy)?  # Snowflake.
    | \d{4}_part_\d+  # Redshift.
    | \d{5}-of-\d{5}  # Beam and Hugging Face.
    | ^part-([mr]-)?\d{5}.* | ^0\d{5}_\d+  # Spark and Hive, which put no name before it.
    )"""
)
_DESCRIPTION = re.compile(r"(?i)(.*[-_.])?((schema|manifest|metadata)\.json|manifest\.csv)")


class Arrangement(Enum):
    PARTS = auto()
    PARTS_WITHOUT_HEADERS = auto()
    LIKELY_PARTS = auto()
    LIKELY_TABLES = auto()
    TABLES = auto()


def of_sub_folder(
    folder: Path, parts: Sequence[Part], reader: PartReader, *, has_others: bool
) -> Arrangement:
    """A sub-folder is a table unless something speaks against it. `has_others` says that it has other files."""
    subjects = {_subject(part.path, folder) for part in parts}
    is_certain = _is_a_writers(folder, parts)
    is_alone = len({_first_step(part, folder) for part in parts}) == 1
    is_series = len(subjects) == 1 and (subjects == {()} or not is_alone)
    try:
        if not _mostly_shared(_column_sets(parts, reader)):
            if all(part.format == "csv" and _is_bare_shard(part.path) for part in parts):
                return Arrangement.PARTS_WITHOUT_HEADERS
            has_common_column = len(subjects) == 1 and set.intersection(*_column_sets(parts, reader))
            if not has_common_column:
                return Arrangement.TABLES
            return Arrangement.PARTS if is_certain else Arrangement.LIKELY_TABLES
    except ConnectorError:  # It is raised again if the file is wanted.
        return Arrangement.PARTS if is_series or is_certain else Arrangement.TABLES

    if is_series or (is_certain and len(subjects) == 1):
        return Arrangement.PARTS
    # Parquet files with the very same columns are a dataset, whatever their names suggest.
    seem_tables = _are_plural(subjects) and not _is_uniform_parquet(parts, reader)
    if is_certain:
        return Arrangement.LIKELY_TABLES if seem_tables else Arrangement.PARTS
    if not _nested(list(_column_sets(parts, reader))):
        return Arrangement.TABLES
    return Arrangement.LIKELY_TABLES if has_others or seem_tables else Arrangement.LIKELY_PARTS


def may_be_one_table(source: Directory) -> bool:
    """Judges by the names at the top alone, so that a folder of tables need not be searched."""
    folders = [folder.path for folder in source.folders if any(inner.data for inner in folder.walk())]
    if is_named_as_a_table(source.path) or any("=" in folder.name for folder in folders):
        return True
    files = source.data.keys() - descriptions(source)
    return all(is_numbered(path, source.path) for path in (*files, *folders))


def of_source(folder: Path, parts: Sequence[Part], reader: PartReader) -> Arrangement:
    """The source is a folder of tables unless its files are numbered, or a writer has plainly made it."""
    is_series = len({_first_step(part, folder) for part in parts}) > 1
    subjects = {_subject(part.path, folder, letters=True) for part in parts}
    if not (_is_a_writers(folder, parts) or (is_series and len(subjects) == 1)):
        return Arrangement.TABLES
    verdict = of_sub_folder(folder, parts, reader, has_others=False)
    if verdict == Arrangement.PARTS_WITHOUT_HEADERS:
        return verdict
    if verdict != Arrangement.PARTS:
        return Arrangement.TABLES
    # The files of `sales_2023` and `sales_2024` may as well be meant as two tables.
    return (
        Arrangement.PARTS if _is_a_writers(folder, parts) or subjects == {()} else Arrangement.LIKELY_TABLES
    )


def sharded_table(path: Path) -> str | None:
    """What stands before a warehouse's number in a file's name. None if it has no such number."""
    match = _SHARD.fullmatch(table_name(path))
    return match["table"] if match else None


def shards(folder: Directory) -> dict[str, list[Path]]:
    """The files of each table, where a warehouse has split tables and written them side by side."""
    tables = defaultdict(list)
    for path, format in folder.data.items():
        if format != "workbook" and (name := sharded_table(path)):
            tables[name].append(path)
    # Shards count from 0, unlike the dates in sales_1_5_2024.
    series = {
        name: paths
        for name, paths in tables.items()
        if any(path.name.removeprefix(name).lstrip("-_.").startswith("0") for path in paths)
    }
    if all(len(paths) == 1 for paths in series.values()):
        return {}
    taken = {table_name(path) for path in (*folder.data, *(inner.path for inner in folder.folders))}
    # Two files of one name, such as a shard and its compressed copy, would give their rows twice.
    return {
        name: paths
        for name, paths in series.items()
        if name not in taken and len(set(map(table_name, paths))) == len(paths)
    }


def descriptions(folder: Directory) -> set[Path]:
    """The schemas and manifests that lie beside a table's numbered parts or its partitions."""
    found = {path for path in folder.data if _DESCRIPTION.fullmatch(path.name)}
    rest = folder.data.keys() - found
    has_parts = rest or any("=" in inner.path.name for inner in folder.folders)
    return found if found and has_parts and all(is_numbered(path, folder.path) for path in rest) else set()


def is_numbered(path: Path, folder: Path) -> bool:
    return bool(_NUMBERING.search(path.relative_to(folder).with_name(table_name(path)).as_posix().lower()))


def is_named_as_a_part(path: Path, folder: Path) -> bool:
    """Whether its name is nothing but a number and a writer's words."""
    return is_numbered(path, folder) and not _subject(path, folder)


def _subject(path: Path, folder: Path, *, letters: bool = False) -> tuple[str, ...]:
    """The words of a file's path that could name a table. Single `letters` may as well count parts."""
    steps = [step for step in path.relative_to(folder).parent.parts if "=" not in step]
    common = _WRITERS_WORDS.union(_words(folder.name))
    words = [word for step in (*steps, table_name(path)) for word in _words(step) if word not in common]
    return tuple(word for word in words if len(word) > 1 or (letters and word not in "qw"))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", _NUMBERING.sub(" ", name.lower()))


def _is_a_writers(folder: Path, parts: Sequence[Part]) -> bool:
    """Whether the folder bears the marks of Spark, Hive and their like, which write one table to a folder."""
    is_partitioned = any(part.partitions and "=" in _first_step(part, folder) for part in parts)
    if is_partitioned or is_named_as_a_table(folder):
        return True
    return all(
        is_named_as_a_part(part.path, folder) and ("part" in part.path.name or not suffix_of(part.path))
        for part in parts
    )


def _is_bare_shard(path: Path) -> bool:
    return sharded_table(path) in ("", "data")


def _first_step(part: Part, folder: Path) -> str:
    return part.path.relative_to(folder).parts[0]


def _are_plural(subjects: set[tuple[str, ...]]) -> bool:
    """Tables are called customers and suppliers; parts are called north and south."""
    return all(subject and subject[-1].endswith("s") for subject in subjects)


def _is_uniform_parquet(parts: Sequence[Part], reader: PartReader) -> bool:
    is_parquet = all(part.format == "parquet" for part in parts)
    return is_parquet and len(set(map(frozenset, _column_sets(parts, reader)))) == 1


def _column_sets(parts: Sequence[Part], reader: PartReader) -> Iterator[set[str]]:
    """One at a time, so that a folder of unrelated files is known by its first two."""
    for part in parts:
        if columns := reader.columns(part):
            yield {column.casefold() for column in columns}


def _mostly_shared(columns: Iterable[set[str]]) -> bool:
    """Whether each part has more than half its columns in the parts before it, or more than half of theirs."""
    seen: set[str] = set()
    for own in columns:
        if seen and 2 * len(own & seen) <= min(len(own), len(seen)):
            return False
        seen |= own
    return True


def _nested(columns: list[set[str]]) -> bool:
    """Whether the parts differ only in a few added columns."""
    widest = max(columns, key=len, default=set())
    return all(own <= widest and 2 * len(own) > len(widest) for own in columns)

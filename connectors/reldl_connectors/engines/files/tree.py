"""The files and sub-folders of a folder, without those that need no mention. Each is looked at on demand."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from reldl_connectors.engines.files.formats import Format, format_of, holds_scores, is_model

_LITTER = re.compile(
    r"""(?x) \..* | ~\$.* | .*\.crc | .*_\$folder\$ | Thumbs\.db | desktop\.ini | __MACOSX | __pycache__
    | _(SUCCESS|metadata|common_metadata|temporary|spark_metadata|(started|committed)_.*)"""
)
_SNAPSHOT_FILES = {"reldl-snapshot.json", "reldl-snapshot.lock"}


class Directory:
    def __init__(self, path: Path, encoding: str | None, above: frozenset[Path] = frozenset()) -> None:
        """`above` are the real paths of the folders that lead here, to which a link might lead back."""
        self.path = path
        self._encoding = encoding
        self._above = above
        self.problem: str | None = None
        """Why none of its files may be read."""
        try:
            self._names = sorted(entry.name for entry in path.iterdir())
        except OSError as error:
            self._names = []
            self.problem = f"{path} cannot be listed: {error.strerror}."
        is_iceberg = "metadata" in self._names and any((path / "metadata").glob("*.metadata.json"))
        if is_iceberg or {"_delta_log", ".hoodie"}.intersection(self._names):
            self.problem = "its Parquet files include deleted rows. Export it, or pass it as a frame."

    @cached_property
    def folders(self) -> list["Directory"]:
        above = self._above | {self.path.resolve()}
        paths = [path for path in self._visible if path.is_dir() and path.resolve() not in above]
        folders = [Directory(path, self._encoding, above) for path in paths]
        return [folder for folder in folders if _SNAPSHOT_FILES.isdisjoint(folder._names)]

    @cached_property
    def data(self) -> dict[Path, Format]:
        """The files that hold tables, other than reldl's scores."""
        return {
            path: format for path, format in self._files.items() if format and not holds_scores(path, format)
        }

    @cached_property
    def others(self) -> list[Path]:
        """The files that hold no table, other than reldl's models."""
        return [path for path, format in self._files.items() if not format and not is_model(path)]

    def walk(self) -> Iterator["Directory"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def holds_only_outputs(self) -> bool:
        """Whether it has files, and reldl wrote them all."""
        if any(folder.data or folder.others or folder.problem for folder in self.walk()):
            return False
        return any(len(folder._visible) > len(folder.folders) for folder in self.walk())

    @cached_property
    def _visible(self) -> list[Path]:
        if self.problem:
            return []
        return [self.path / name for name in self._names if not _LITTER.fullmatch(name)]

    @cached_property
    def _files(self) -> dict[Path, Format | None]:
        files = [path for path in self._visible if not path.is_dir()]
        return {path: format_of(path, self._encoding) if path.is_file() else None for path in files}

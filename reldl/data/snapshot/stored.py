"""A copy whose rows are mapped from a snapshot's folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.snapshot.copy import Copy, RowCounts, source_errors
from reldl.data.snapshot.settings import Settings
from reldl.data.store.generation import Generation, restore_folder
from reldl.data.store.scratch import Scratch
from reldl.data.store.store import Store
from reldl.utils.errors import Error
from reldl_connectors import Catalog, Selection, Source


class StoredCopy(Copy):
    """A source's rows, mapped from the files of one generation of a snapshot's folder.

    Given a source and a store, it is filled by `refresh`. Given only a generation, it stays as it is.
    """

    def __init__(
        self,
        source: Source | None,
        catalog: Catalog,
        store: Store | None = None,
        generation: Generation | None = None,
        scratch: Scratch | None = None,
    ) -> None:
        super().__init__(source, catalog)
        self._store = store
        self._scratch = scratch
        if generation:
            self._hold(generation)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._held:
            raise Error("This database has read no rows yet. Use it once before you send it.")
        return StoredCopy, (None, self._catalog, None, self.generation, self._scratch)

    @property
    def folder(self) -> Path:
        restore_folder(self.generation.derived)
        return self.generation.derived

    def array_cache(self, memory_limit: int) -> ArrayCache:
        return ArrayCache(self.folder, memory_limit, (self, self.generation))

    def refresh(self, catalog: Catalog, selections: Sequence[Selection]) -> dict[str, RowCounts]:
        generation, copied, self._stamp = self._update(catalog, selections)
        self._catalog = catalog
        self._hold(generation)
        return {name: RowCounts(frame.height, copied[name]) for name, frame in self._frames.items()}

    def _update(
        self, catalog: Catalog, selections: Sequence[Selection]
    ) -> tuple[Generation, dict[str, int], str | None]:
        """The source's present rows, how many were copied, and its stamp from before that."""
        assert self._source and self._store
        with source_errors():
            stamp = self._source.stamp()
            return *self._store.update(self._source, catalog, selections), stamp

    def _hold(self, generation: Generation) -> None:
        self.generation = generation
        """Its files stay on disk for as long as this object is referred to."""
        self._held = {name: table.selection for name, table in generation.tables.items()}
        self._frames = generation.frames

    def _read(self, selections: Sequence[Selection]) -> None:
        if self._source is None:
            wanted = next(selection for selection in selections if not self.covers([selection]))
            absent = [column for column in wanted.columns if column not in self._held[wanted.table].columns]
            lacking = f"column {absent[0]!r}" if absent else "the earlier rows"
            raise Error(
                f"The snapshot in {self.generation.path.parent} lacks {lacking} of table {wanted.table!r}. "
                "Connect to its source with snapshot= and do the same there, which adds what is needed."
            )
        generation, _, stamp = self._update(self._catalog, selections)
        self._check_unchanged(selections, generation.frames, stamp)
        self._stamp = stamp
        self._hold(generation)


def temporary_copy(source: Source, catalog: Catalog) -> StoredCopy:
    """A copy in a snapshot that is filled on first use, and removed with the copy."""
    scratch = Scratch.create()
    settings = Settings(overrides={}, timezone=None, since=None)
    store = Store(scratch.path / "snapshot", growths={}, settings=settings.to_dict())
    return StoredCopy(source, catalog, store, scratch=scratch)

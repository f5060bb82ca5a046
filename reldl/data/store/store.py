"""Opening a snapshot, and bringing it up to date."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from reldl.data.store.appending import Growth
from reldl.data.store.copying import Copying
from reldl.data.store.files import publish, write_errors
from reldl.data.store.folder import new_generation, tidy, writing
from reldl.data.store.generation import Generation, complete
from reldl.data.store.manifest import MANIFEST, Manifest, begins_as_manifest, read_manifest
from reldl.data.store.selections import covers, widened
from reldl.utils.errors import Error
from reldl_connectors import Catalog, Selection, Source


def reopen(folder: Path) -> tuple[Manifest, Generation]:
    """The snapshot as last published."""
    tidy(folder)
    while manifest := read_manifest(folder):
        try:
            return manifest, Generation(folder / manifest.generation)
        except Error:
            # A writer may have just published another generation and swept this one.
            if read_manifest(folder) == manifest:
                raise
    raise Error(
        f"The snapshot in {folder} has no {MANIFEST}, as when its first copy has not finished. "
        "Connect to its source with snapshot= to make it."
    )


class _Update(NamedTuple):
    generation: Generation
    copied: dict[str, int]
    appended: list[str]
    checksums: dict[str, int]


@dataclass(frozen=True)
class Store:
    """The writer of a snapshot's folder.

    An update copies the source's rows into a new generation, and then publishes a manifest that names it.
    Readers see the old rows or the new ones, never a mixture, and a failure leaves the old ones as they were.
    """

    folder: Path
    growths: Mapping[str, Growth]
    """How each append-only table grows."""
    settings: dict[str, Any]
    """What the manifest passes on to those who open the snapshot without its source."""

    def update(
        self, source: Source, catalog: Catalog, selections: Sequence[Selection]
    ) -> tuple[Generation, dict[str, int]]:
        """The generation that holds the source's present rows, and how many of each table were copied."""
        identity = hashlib.sha256(ascii(source.identity).encode()).hexdigest()
        with write_errors(self.folder), writing(self.folder):
            last, previous = self._last(source, identity)
            held = {name: table.selection for name, table in previous.tables.items()} if previous else {}
            wanted = [widened(catalog, held, self._with_growth(selection)) for selection in selections]
            stamp = source.stamp()
            if last and previous and self._is_current(last, stamp, catalog) and covers(held, wanted):
                update = _Update(previous, dict.fromkeys(held, 0), last.appended, last.checksums)
            else:
                update = self._copy(source, catalog, wanted, previous, last.checksums if last else {})
            manifest = Manifest(
                source=source.name,
                identity=identity,
                stamp=stamp,
                generation=update.generation.path.name,
                appended=update.appended,
                catalog=catalog,
                settings=self.settings,
                checksums=update.checksums,
            )
            if manifest != last:
                publish(self.folder / MANIFEST, manifest.to_json(), begins_as_manifest)
        return update.generation, update.copied

    def _copy(
        self,
        source: Source,
        catalog: Catalog,
        selections: Sequence[Selection],
        previous: Generation | None,
        checksums: Mapping[str, int],
    ) -> _Update:
        """Read the source in one transaction. If no row has changed, the previous generation stays."""
        path = new_generation(self.folder)
        with source.transaction([selection.table for selection in selections]) as transaction:
            copying = Copying(transaction, path, previous, checksums)
            tables = copying.tables(catalog, selections, self.growths)
        generation = previous if previous and tables == previous.tables else complete(path, tables)
        return _Update(generation, copying.copied, copying.appended, copying.checksums)

    def _last(self, source: Source, identity: str) -> tuple[Manifest | None, Generation | None]:
        """What was last published here, and its rows unless they are damaged."""
        manifest = read_manifest(self.folder)
        if manifest is None:
            return None, None
        if manifest.identity != identity:
            raise Error(
                f"{self.folder} holds a snapshot of another source: {manifest.source}. This is {source.name}, "
                "or has other namespaces, options or frames. Choose another folder, or remove that one."
            )
        with suppress(Error):  # Damaged rows are simply copied again.
            return manifest, Generation(self.folder / manifest.generation)
        return manifest, None

    def _is_current(self, last: Manifest, stamp: str | None, catalog: Catalog) -> bool:
        """Whether the source is provably as it was, and nothing taken on trust then is doubted now."""
        unchanged = stamp is not None and stamp == last.stamp and catalog.tables == last.catalog.tables
        return unchanged and self.growths.keys() >= set(last.appended)

    def _with_growth(self, selection: Selection) -> Selection:
        """The selection with the columns by which an append-only table's new rows are found."""
        growth = self.growths.get(selection.table)
        needed = (growth.column, growth.key) if growth else ()
        return replace(selection, columns=selection.columns + needed)

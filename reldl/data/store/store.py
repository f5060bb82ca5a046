"""Opening a snapshot, and bringing it up to date."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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


@dataclass(frozen=True)
class Store:
    """A snapshot's folder, and what to do when it is brought up to date."""

    folder: Path
    growths: Mapping[str, Growth]
    settings: dict[str, Any]

    def update(
        self, source: Source, catalog: Catalog, selections: Sequence[Selection]
    ) -> tuple[Generation, dict[str, int]]:
        """The generation that holds the source's present rows, and how many of each table were copied."""
        identity = hashlib.sha256(ascii(source.identity).encode()).hexdigest()
        with write_errors(self.folder), writing(self.folder):
            last, previous = self._last(source, identity)
            held = {name: table.selection for name, table in previous.tables.items()} if previous else {}
            wanted = [widened(catalog, held, self._with_growth(x)) for x in selections]
            stamp = source.stamp()
            checksums = last.checksums if last else {}
            if last and previous and self._stands(last, stamp, catalog) and covers(held, wanted):
                generation, copied, appended = previous, dict.fromkeys(held, 0), last.appended
            else:
                path = new_generation(self.folder)
                with source.transaction([selection.table for selection in wanted]) as transaction:
                    copying = Copying(transaction, path, previous, checksums)
                    tables = copying.tables(catalog, wanted, self.growths)
                generation = previous if previous and tables == previous.tables else complete(path, tables)
                copied, appended = copying.copied, copying.appended
                checksums = copying.checksums
            manifest = Manifest(
                source.name,
                identity,
                stamp,
                generation.path.name,
                appended,
                catalog,
                self.settings,
                checksums,
            )
            if manifest != last:
                publish(self.folder / MANIFEST, manifest.to_json(), begins_as_manifest)
        return generation, copied

    def _last(self, source: Source, identity: str) -> tuple[Manifest | None, Generation | None]:
        if (manifest := read_manifest(self.folder)) is None:
            return None, None
        if manifest.identity != identity:
            raise Error(
                f"{self.folder} holds a snapshot of another source: {manifest.source}. This is {source.name}, "
                "or has other namespaces, options or frames. Choose another folder, or remove that one."
            )
        with suppress(Error):  # Damaged rows are simply copied again.
            return manifest, Generation(self.folder / manifest.generation)
        return manifest, None

    def _stands(self, last: Manifest, stamp: str | None, catalog: Catalog) -> bool:
        """Whether the source is provably as it was, and nothing taken on trust then is doubted now."""
        unchanged = stamp is not None and (last.stamp, last.catalog.tables) == (stamp, catalog.tables)
        return unchanged and self.growths.keys() >= set(last.appended)

    def _with_growth(self, selection: Selection) -> Selection:
        growth = self.growths.get(selection.table)
        needed = (growth.column, growth.key) if growth else ()
        return replace(selection, columns=selection.columns + needed)

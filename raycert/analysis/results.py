"""A run's results. They are derived from its stored votes, so they never lag behind them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property

import pyarrow as pa

from raycert.analysis.definitions import definition_of
from raycert.analysis.derive import CellResults
from raycert.analysis.groups import GroupedVotes
from raycert.analysis.imported import LogResults, log_file
from raycert.analysis.source import Source
from raycert.errors import InputError
from raycert.store import schemas
from raycert.store.manifest import CellRecord, LogRecord, Manifest
from raycert.store.pending import Pending, read_pending
from raycert.store.store import Store


@dataclass(frozen=True)
class Results:
    store: Store
    manifest: Manifest

    @cached_property
    def grouped(self) -> GroupedVotes:
        return self.store.read_votes(GroupedVotes)

    @cached_property
    def votes(self) -> pa.Table:
        """One row for each key, sorted by key."""
        cells = map(self.grouped.of_cell, self.grouped.cell_ids)
        return _join(schemas.VOTES, (group for groups in cells for group in groups))

    @cached_property
    def current(self) -> list[CellResults]:
        """The latest sweep's cells, in its order."""
        manifest, plan = self.manifest, cache(self.store.plan)
        return [
            CellResults(
                cell,
                manifest.certify,
                manifest.sampled_for,
                plan(cell.plan),
                self.grouped.of_cell(cell.cell_id, plan(cell.plan)),
                definition_of(cell, manifest.sweep),
            )
            for cell in manifest.current
        ]

    @cached_property
    def logs(self) -> list[LogResults]:
        return [
            LogResults(log, self.manifest.certify, self.store.read(log_file(log), schemas.LOG))
            for log in self.manifest.logs
        ]

    @property
    def sources(self) -> list[Source]:
        """All that the derived tables are about."""
        return [*self.current, *self.logs]

    @cached_property
    def cells(self) -> pa.Table:
        records: list[CellRecord | LogRecord] = [*self.manifest.cells, *self.manifest.logs]
        rows = [
            record.model_dump()
            | {"warnings": record.all_warnings, "levels": record.levels, "units": record.units}
            for record in records
        ]
        return pa.Table.from_pylist(rows, schemas.CELLS)

    @cached_property
    def certificates(self) -> pa.Table:
        return _join(schemas.CERTIFICATES, (t for c in self.sources for t in c.certificates()))

    @cached_property
    def accuracy(self) -> pa.Table:
        return _join(schemas.ACCURACY, (t for c in self.sources for t in c.accuracy()))

    @cached_property
    def failures(self) -> pa.Table:
        return self.store.failures()

    @cached_property
    def failed_cells(self) -> set[str]:
        """The ids of the cells on which the latest submit failed as a whole."""
        return set(self.failures.filter(self.failures["example"].is_null())["cell_id"].to_pylist())

    @cached_property
    def pending(self) -> list[Pending]:
        """Submits since the one that these results rest on."""
        return read_pending(self.store)

    @cached_property
    def has_unchecked_votes(self) -> bool:
        """As when one run is copied over another, whose votes may be another model's."""
        checked = self.manifest.attempts
        return checked is not None and not self.store.attempts_with_votes() <= set(checked)

    @property
    def complete(self) -> bool:
        return all(map(self.is_complete, self.sources))

    def is_complete(self, found: Source) -> bool:
        """A failed cell is not, even beside earlier votes, as when a model no longer builds."""
        all_done = len(found.done) == found.cell.examples
        return all_done and found.cell.cell_id not in self.failed_cells

    def publish(self) -> None:
        """Write the derived tables, so that pandas and DuckDB can read them."""
        self.store.write("cells/cells.parquet", self.cells)
        stale = set(self.store.folder.names("certificates", ".raycert.parquet"))
        for found in self.sources:
            # A file per cell keeps memory to one cell's rows.
            name = f"certificates/{found.cell.cell_id}.raycert.parquet"
            self.store.write(name, _join(schemas.CERTIFICATES, found.certificates()))
            stale.discard(name)
        for name in stale:
            self.store.folder.delete(name)
        self.store.write("accuracy/accuracy.parquet", self.accuracy)


def read_results(uri: str | os.PathLike[str]) -> Results:
    store = Store(os.fspath(uri))
    manifest = store.manifest()
    if manifest is None:
        raise InputError(f"{uri} is not a run: give the folder that a sweep names as its 'output'")
    return Results(store, manifest)


def _join(schema: pa.Schema, tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([schema.empty_table(), *tables])

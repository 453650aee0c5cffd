"""The job that holds a cell's classifier to its stored votes."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.votes import by_cell, counts_of, once_each, planned
from raycert.store import schemas
from raycert.store.store import Store
from raycert.sweep.cells import Cell
from raycert.work import Replay

SHARE_OF_STORED = 0.04  # of a cell's draws
FREE_SECONDS = 1.0  # spent on a whole sweep even where that is more than the share
FEWEST_DRAWS, MOST_DRAWS = 64, 100_000
MOST_EXAMPLES = 1000


class StoredVotes:
    """All that a run holds, also of stages that are not whole."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.attempts = store.attempts_with_votes()  # first, so that all of theirs are read
        self.whole = by_cell(once_each(store.votes()))
        self._parts = by_cell(once_each(store.parts()))

    def has_votes(self, cell_id: str) -> bool:
        return len(self._rows(cell_id)) > 0

    def replay_job(self, cell: Cell, plan: pa.Table, cells_in_sweep: int = 1) -> Replay:
        """For a cell that has votes."""
        rows = self._rows(cell.id)
        counting = planned(rows, plan)
        # Votes of other examples count again when a later sweep plans them, so they must agree too.
        rows = counting if len(counting) else rows
        draws, seconds = (pc.sum(rows[column]).as_py() for column in ("n", "seconds"))
        # Under a reduced precision some votes move, and explaining them takes two more passes.
        share = SHARE_OF_STORED if cell.model.precision == "float32" else SHARE_OF_STORED / 3
        free = FREE_SECONDS / cells_in_sweep * draws / max(seconds, 1e-9)
        return Replay(
            cell,
            votes=tuple(schemas.to_stage_rows(_of_telling_examples(rows))),
            draws=int(np.clip(max(share * draws, free), FEWEST_DRAWS, MOST_DRAWS)),
            stored_rows=len(rows),
            are_planned=len(counting) > 0,
            torch_versions=self._torch_versions,
        )

    def _rows(self, cell_id: str) -> pa.Table:
        whole = self.whole(cell_id)
        return whole if len(whole) else self._parts(cell_id)

    @cached_property
    def _torch_versions(self) -> frozenset[str]:
        return torch_versions(self._store)


def torch_versions(store: Store) -> frozenset[str]:
    """Those that have drawn votes for the run."""
    sampled = (attempt for attempt in store.attempts() if attempt["draws"])
    return frozenset(attempt["versions"].get("torch", "") for attempt in sampled)


def _of_telling_examples(rows: pa.Table) -> pa.Table:
    """The rows of the examples whose votes were most split, and of others spread over the rest."""
    counts = counts_of(rows)
    examples, place = np.unique(counts.example, return_inverse=True)
    if len(examples) <= MOST_EXAMPLES:
        return rows
    leading_share = np.bincount(place, counts.largest(counts.counts)) / np.bincount(place, counts.n)
    most_split = np.argsort(leading_share, kind="stable")[: MOST_EXAMPLES // 2]
    spread = np.linspace(0, len(examples) - 1, MOST_EXAMPLES // 2).astype(int)
    return rows.filter(np.isin(place, [*most_split, *spread]))

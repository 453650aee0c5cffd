"""The job that holds a cell's classifier to its stored votes."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.groups import GroupedVotes, of_examples
from raycert.analysis.votes import counts_of
from raycert.schemes import Ints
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
        self.whole = store.read_votes(GroupedVotes)
        self._parts = GroupedVotes([store.parts()], schemas.PARTS)

    def has_votes(self, cell_id: str) -> bool:
        return cell_id in self.whole or cell_id in self._parts

    def replay_job(self, cell: Cell, plan: pa.Table, cells_in_sweep: int = 1) -> Replay:
        """For a cell that has votes."""
        votes = self.whole if cell.id in self.whole else self._parts
        are_planned = any(map(len, votes.of_cell(cell.id, plan)))
        # Votes of other examples count again when a later sweep plans them, so they must agree too.
        groups = votes.of_cell(cell.id, plan if are_planned else None)
        totals = pa.concat_tables(map(_totals_by_example, groups))
        rows, draws, seconds = (pc.sum(totals[name]).as_py() for name in ("rows", "n", "seconds"))
        # Under a reduced precision some votes move, and explaining them takes two more passes.
        share = SHARE_OF_STORED if cell.model.precision == "float32" else SHARE_OF_STORED / 3
        free = FREE_SECONDS / cells_in_sweep * draws / max(seconds, 1e-9)
        return Replay(
            cell,
            votes=tuple(schemas.to_stage_rows(of_examples(groups, _telling_examples(totals)))),
            draws=int(np.clip(max(share * draws, free), FEWEST_DRAWS, MOST_DRAWS)),
            stored_rows=rows,
            are_planned=are_planned,
            torch_versions=self._torch_versions,
        )

    @cached_property
    def _torch_versions(self) -> frozenset[str]:
        return torch_versions(self._store)


def torch_versions(store: Store) -> frozenset[str]:
    """Those that have drawn votes for the run."""
    sampled = (attempt for attempt in store.attempts() if attempt["draws"])
    return frozenset(attempt["versions"].get("torch", "") for attempt in sampled)


def _totals_by_example(group: pa.Table) -> pa.Table:
    counts = counts_of(group)
    examples, first, rows = np.unique(counts.example, return_index=True, return_counts=True)
    summed = {
        "n": counts.n,
        "leading": counts.largest(counts.counts),
        "seconds": group["seconds"].to_numpy(),
    }
    totals = {name: np.add.reduceat(column, first) for name, column in summed.items()}
    return pa.table({"example": examples, "rows": rows, **totals})


def _telling_examples(totals: pa.Table) -> Ints:
    """Those whose votes were most split, and others spread over the rest."""
    examples: Ints = totals["example"].to_numpy()
    if len(examples) <= MOST_EXAMPLES:
        return examples
    leading_share = totals["leading"].to_numpy() / totals["n"].to_numpy()
    most_split = np.argsort(leading_share, kind="stable")[: MOST_EXAMPLES // 2]
    spread = np.linspace(0, len(examples) - 1, MOST_EXAMPLES // 2).astype(int)
    return examples[np.union1d(most_split, spread)]

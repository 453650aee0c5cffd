"""Which stored votes are those of a cell's classifier as it is now.

A model can change while all that its cell's id hashes stays the same. The cell then moves on to
another revision, which has an id of its own. The former votes stay in the run without counting,
and count again if the model is restored.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, takewhile

from raycert.driver.planning import Plan
from raycert.driver.replays import StoredVotes
from raycert.driver.workers import Workers
from raycert.store.manifest import CellRecord
from raycert.sweep import named_files
from raycert.sweep.behaviour import has_changed
from raycert.sweep.cells import Cell
from raycert.work import Replayed

Records = Mapping[str, CellRecord]  # by cell id


@dataclass
class _Search:
    """For one cell: the revisions with votes that are yet to be tried, the likeliest first."""

    cell: Cell
    untried: list[Cell]
    changes: list[str] = field(default_factory=list)  # how the model differs from those tried

    def advance(self, records: Records, stored: StoredVotes) -> bool:
        """Move to the next revision worth replaying, or else, returning False, to an unused one."""
        fingerprint = self.cell.fingerprint
        while self.untried:
            candidate = self.untried.pop(0)
            if change := _recorded_change(candidate, records.get(candidate.id)):
                self.changes.append(change)
            else:
                self.cell = replace(candidate, fingerprint=fingerprint)
                return True
        unused = next(c for c in _revisions(self.cell, records) if not stored.has_votes(c.id))
        self.cell = replace(unused, arithmetic=None)
        return False


@dataclass(frozen=True)
class Revised:
    cells: list[Cell]
    errors: dict[str, str]  # cell id: why its stored votes could not be checked
    changes: dict[str, str]  # cell id: how its model differs from that of its former votes
    replayed_draws: int


def revised(
    plan: Plan, errors: dict[str, str], records: Records, stored: StoredVotes, workers: Workers
) -> Revised:
    """Each cell at the revision whose votes its classifier repeats, or else at one with none."""
    searches = [_Search(cell, revisions_with_votes(cell, records, stored)) for cell in plan.cells]
    failed: dict[str, str] = {}
    for search in searches:
        if error := errors.get(search.cell.id):
            search.cell = search.untried[0] if search.untried else search.cell
            failed[search.cell.id] = error
    open_searches = [search for search in searches if search.cell.id not in failed]

    draws = 0
    while open_searches := [s for s in open_searches if s.advance(records, stored)]:
        jobs = [stored.replay_job(s.cell, plan.examples, len(plan.cells)) for s in open_searches]
        differing = []
        for search, answer in zip(open_searches, workers.gather(jobs), strict=True):
            if not isinstance(answer, Replayed):
                failed[search.cell.id] = f"its stored votes could not be checked: {answer}"
                continue
            draws += answer.draws
            search.cell = replace(search.cell, fingerprint=answer.fingerprint)
            if answer.difference:
                search.changes.append(
                    f"it no longer repeats its stored votes ({answer.difference})"
                )
                differing.append(search)
        open_searches = differing

    changes = {search.cell.id: search.changes[0] for search in searches if search.changes}
    return Revised([search.cell for search in searches], failed, changes, draws)


def as_last_seen(cell: Cell, records: Records, stored: StoredVotes) -> Cell:
    """The revision that a submit would try first. Nothing is built or replayed."""
    if cell.awaits_calibration:
        made = ((r.state, r.int8_sha256) for r in records.values() if r.int8_sha256)
        guesses = (replace(cell, state=state, int8_sha256=sha256) for state, sha256 in made)
        cell = next((guess for guess in guesses if guess.id in records), cell)
    search = _Search(cell, revisions_with_votes(cell, records, stored))
    search.advance(records, stored)
    return search.cell


def revisions_with_votes(cell: Cell, records: Records, stored: StoredVotes) -> list[Cell]:
    """The run's current one first, and then the newest."""

    def is_known(revision: Cell) -> bool:
        return revision.id in records or stored.has_votes(revision.id)

    def order(revision: Cell) -> tuple[bool, int]:
        record = records.get(revision.id)
        return bool(record and record.current), revision.revision

    known = takewhile(is_known, _revisions(cell, records))
    return sorted((each for each in known if stored.has_votes(each.id)), key=order, reverse=True)


def _revisions(cell: Cell, records: Records) -> Iterator[Cell]:
    for number in count():
        revision = replace(cell, revision=number)
        record = records.get(revision.id)
        yield replace(revision, arithmetic=record.arithmetic if record else None)


def _recorded_change(cell: Cell, record: CellRecord | None) -> str | None:
    if record is None:
        return None
    if names := named_files.replaced(record.files, cell.files):
        return f"{' and '.join(names)} changed"
    if has_changed(record.behaviour, cell.behaviour):
        return "it gives other logits than before, so code or a file that it reaches changed"
    return None

"""What a submit would have to do, found without writing anything."""

from dataclasses import dataclass, replace
from pathlib import Path

from raycert import locations
from raycert.analysis.derive import CellResults
from raycert.driver import advice, workers
from raycert.driver.cell_jobs import label_mismatch
from raycert.driver.planning import Plan, earlier_records
from raycert.driver.replays import StoredVotes
from raycert.driver.revisions import Records, as_last_seen
from raycert.newfile import refuse_blocked
from raycert.store.store import Store
from raycert.sweep.cells import Cell
from raycert.work import Preflight, Probe

_UNWRITTEN = "0" * 16


@dataclass(frozen=True)
class Forecast:
    cell: Cell
    done: int
    draws: int  # still to draw: a rough guess, if the scheme stops early


def forecast(plan: Plan) -> list[Forecast]:
    if not locations.is_uri(plan.sweep.output):
        refuse_blocked(Path(plan.sweep.output))
    store = Store(plan.sweep.output)
    records, stored = earlier_records(store), StoredVotes(store)
    cells = [as_last_seen(_as_last_built(cell, records), records, stored) for cell in plan.cells]
    manifest = replace(plan, cells=cells).manifest(_UNWRITTEN, records, stored.has_votes)
    current = {record.cell_id: record for record in manifest.current}
    found, certify = [], plan.sweep.certify
    for cell, guessed in zip(plan.cells, cells, strict=True):
        record, groups = current[guessed.id], stored.whole.of_cell(guessed.id, plan.examples)
        so_far = CellResults(record, certify, certify, plan.examples, groups)
        left, each = record.examples - len(so_far.done), so_far.scheme.typical_draws
        draws = left * each if so_far.scheme.stops_early else record.examples * each - so_far.draws
        found.append(Forecast(cell, len(so_far.done), draws))
    return found


def _as_last_built(cell: Cell, records: Records) -> Cell:
    """A guess that a builder which brings its own weights still brings the same ones."""
    if not cell.is_opaque:
        return cell
    states = dict.fromkeys(record.state for record in records.values() if record.state)
    guesses = (replace(cell, state=state) for state in states)
    return next((guess for guess in guesses if guess.id in records), cell)


def probe(plan: Plan, forecasts: list[Forecast]) -> list[Preflight | str]:
    """Each cell's preflight, or why it cannot be certified, from a worker in this process."""
    jobs = [Probe(ahead.cell, plan.preflight_examples, ahead.draws) for ahead in forecasts]
    # A sweep meant for a cluster's GPUs can still be tried on what this machine has.
    resources = plan.sweep.resources
    gpus = 0 if resources.gpus_per_worker == 0 else None
    here = resources.model_copy(update={"gpus_per_worker": gpus})
    with workers.Workers(workers.inline, here, print) as pool:
        answers = pool.gather(jobs)
    return [
        (label_mismatch(plan, answer) or advice.reviewed(answer, plan))
        if isinstance(answer, Preflight)
        else str(answer)
        for answer in answers
    ]

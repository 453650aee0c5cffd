"""What a submit would have to do, found without writing anything."""

from dataclasses import dataclass
from pathlib import Path

from raycert import locations
from raycert.analysis.derive import CellResults
from raycert.analysis.votes import by_cell, once_each, planned
from raycert.driver import workers
from raycert.driver.lane import label_mismatch
from raycert.driver.planning import Plan, earlier_manifest
from raycert.newfile import refuse_blocked
from raycert.store.store import Store
from raycert.sweep.cells import Cell
from raycert.work import Preflight, Probe

_UNWRITTEN = "0" * 16


@dataclass(frozen=True)
class Forecast:
    cell: Cell
    done: int
    draws: int  # still to draw: exact for the fixed scheme, and a rough guess for the adaptive one


def forecast(plan: Plan) -> list[Forecast]:
    if not locations.is_uri(plan.sweep.output):
        refuse_blocked(Path(plan.sweep.output))
    store = Store(plan.sweep.output)
    earlier = earlier_manifest(store)
    guessed = plan.as_last_built(earlier)
    votes_of = by_cell(once_each(store.votes()))
    found = []
    for cell, record in zip(plan.cells, guessed.manifest(_UNWRITTEN, earlier).current, strict=True):
        votes = planned(votes_of(record.cell_id), plan.examples)
        stored = CellResults(record, votes, plan.sweep.certify, plan.sweep.certify)
        left, each = record.examples - len(stored.done), stored.scheme.typical_draws
        draws = left * each if stored.scheme.adaptive else record.examples * each - stored.draws
        found.append(Forecast(cell, len(stored.done), draws))
    return found


def probe(plan: Plan, forecasts: list[Forecast]) -> list[Preflight | str]:
    """Each cell's preflight, or why it cannot be certified, from a worker in this process."""
    jobs = [Probe(ahead.cell, plan.preflight_examples, ahead.draws) for ahead in forecasts]
    # A sweep meant for a cluster's GPUs can still be tried on what this machine has.
    resources = plan.sweep.resources
    here = resources.model_copy(
        update={"gpus_per_worker": None if resources.gpus_per_worker != 0 else 0}
    )
    with workers.Workers(workers.inline, here, print) as pool:
        answers = pool.gather(jobs)
    return [
        (label_mismatch(plan, answer) or answer) if isinstance(answer, Preflight) else str(answer)
        for answer in answers
    ]

"""The main job: plan, skip what is stored, dispatch, commit."""

from contextlib import suppress
from itertools import islice

from raycert.analysis.results import Results
from raycert.driver import advice, identities
from raycert.driver.lane import Lane
from raycert.driver.ledger import Ledger
from raycert.driver.planning import Plan, earlier_manifest, make_plan
from raycert.driver.progress import Progress
from raycert.driver.recorder import Recorder
from raycert.driver.schedule import Schedule
from raycert.driver.workers import OpenPool, Workers
from raycert.errors import InputError, RaycertError
from raycert.store.schemas import Failure
from raycert.store.store import Store
from raycert.sweep.sweep import Sweep
from raycert.work import Outcome, Preflight, Sampled

MAX_NOTES = 8


def submit(sweep: Sweep, open_pool: OpenPool) -> Results:
    """Sample what the sweep's output lacks. Failures are in the results, unless all cells fail."""
    progress = Progress()
    plan = make_plan(sweep, download=True)
    notes = list(islice(advice.out_of_reach(plan), MAX_NOTES + 1))
    for note in notes[:MAX_NOTES] + ["'raycert plan' lists more of these"] * (
        len(notes) > MAX_NOTES
    ):
        progress.tell(f"Note: {note}")

    store = Store(sweep.output)
    busy = f"Another raycert is writing to {store.location}: waiting for it to end."
    with (
        store.folder.lock(lambda: progress.tell(busy)),
        Workers(open_pool, sweep.resources, progress.tell) as workers,
    ):
        earlier = earlier_manifest(store)
        plan, errors = identities.identified(plan, workers)
        identities.refuse_changed_behaviour(plan, earlier, store)
        manifest = plan.manifest(store.write_plan(plan.examples), earlier)
        recorder = Recorder(store, manifest, progress.tell)
        recorder.patience = min(recorder.patience, sweep.resources.wait_timeout)
        schedule = _schedule(plan, errors, recorder)
        results = _Session(schedule, workers, recorder, progress).run()

    lanes = schedule.lanes.values()
    if all(lane.error and not lane.has_votes for lane in lanes):
        reasons = {lane.error: f"{lane.cell.title}: {lane.error}" for lane in reversed(lanes)}
        raise InputError("\n  ".join(["nothing can be certified", *reversed(reasons.values())]))
    return results


def _schedule(plan: Plan, errors: dict[str, str], recorder: Recorder) -> Schedule:
    lanes = []
    for cell, stored in zip(plan.cells, recorder.begin().current, strict=True):
        lanes.append(Lane(cell, Ledger(stored, plan.examples, recorder.parts), plan))
        lanes[-1].error = errors.get(cell.id)
    return Schedule(lanes)


class _Session:
    """The driver's loop. However it ends, what has arrived is stored first."""

    def __init__(
        self, schedule: Schedule, workers: Workers, recorder: Recorder, progress: Progress
    ) -> None:
        self._schedule, self._workers = schedule, workers
        self._recorder, self._progress = recorder, progress

    def run(self) -> Results:
        try:
            with self._progress.following(list(self._schedule.lanes.values())):
                while not self._schedule.finished:
                    self._step()
        except KeyboardInterrupt:
            self._recorder.end(self._failures(), "interrupted")
            raise
        except BaseException:
            with suppress(RaycertError):  # the first error is the one to report
                self._recorder.end(self._failures(), "failed")
            raise
        failures = self._failures()
        return self._recorder.end(failures, "incomplete" if failures else "complete")

    def _step(self) -> None:
        pool = self._workers.pool
        for outcome in pool.step(lambda held: self._schedule.next_job(held, pool.size)):
            self._take_in(outcome)
        if self._recorder.is_due:
            self._recorder.commit(self._failures())
        self._progress.update()
        self._workers.check_signal()

    def _take_in(self, outcome: Outcome) -> None:
        lane = self._schedule.lanes[outcome.job.cell.id]
        draws, error = lane.draws, lane.error
        votes = self._schedule.settle(outcome)
        if isinstance(outcome.result, Sampled):
            self._recorder.add(votes, lane.draws - draws, outcome.result.device)
        elif isinstance(outcome.result, Preflight):
            self._recorder.add_preflight(lane.cell.id, outcome.result)
            self._progress.preflight(lane.cell, outcome.result)
        if lane.error and not error:
            self._progress.tell(f"Failed: {lane.cell.title}: {lane.error}")

    def _failures(self) -> list[Failure]:
        return [failure for lane in self._schedule.lanes.values() for failure in lane.failures]

"""The main job: plan, skip what is stored, dispatch, commit."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from raycert.analysis.results import Results
from raycert.driver import advice
from raycert.driver.backlog import Backlog
from raycert.driver.cell_jobs import CellJobs
from raycert.driver.doubts import needs_preflight, standing_failures
from raycert.driver.identities import identified
from raycert.driver.messages import Progress
from raycert.driver.planning import Plan, earlier_records, make_plan
from raycert.driver.recorder import Recorder
from raycert.driver.refusals import announced
from raycert.driver.replays import StoredVotes
from raycert.driver.rounds import Goal, Rounds
from raycert.driver.schedule import Schedule
from raycert.driver.workers import OpenPool, Workers
from raycert.errors import InputError, RaycertError
from raycert.store.schemas import Failure
from raycert.store.store import Store
from raycert.sweep.sweep import Sweep
from raycert.work import Outcome, Preflight, Sampled

MAX_NOTES = 8


def submit(
    sweep: Sweep,
    open_pool: OpenPool,
    planner: Callable[[Sweep], Plan] = lambda sweep: make_plan(sweep, download=True),
    goal: Goal | None = None,
) -> Results:
    """Sample what the sweep's output lacks, or only what `goal` asks for.

    Failures are in the results, unless all cells fail.
    """
    progress = Progress()
    store = Store(sweep.output)
    busy = f"Another raycert is writing to {store.location}: waiting for it to end."
    with announced(store, progress.tell) as announcement:
        plan = planner(sweep)
        _advise(plan, progress)
        with (
            store.folder.lock(lambda: progress.tell(busy)),
            Workers(open_pool, sweep.resources, progress.tell) as workers,
        ):
            recorder, schedule = _begin(plan, store, workers, progress, goal)
            announcement.take_over()
            results = _Session(schedule, workers, recorder, progress).run(
                "checked" if goal else "complete"
            )

    cells = schedule.cells.values()
    if all(jobs.error and not jobs.has_votes for jobs in cells):
        reasons: dict[str | None, str] = {}
        for jobs in cells:
            reasons.setdefault(jobs.error, f"{jobs.cell.title}: {jobs.error}")
        raise InputError("\n  ".join(["nothing can be certified", *reasons.values()]))
    return results


def _advise(plan: Plan, progress: Progress) -> None:
    notes = list(islice(advice.out_of_reach(plan), MAX_NOTES + 1))
    for note in notes[:MAX_NOTES]:
        progress.tell(f"Note: {note}")
    if len(notes) > MAX_NOTES:
        progress.tell("Note: 'raycert plan' lists more of these")
    for warning in plan.warnings:
        progress.tell(f"Warning: {warning}")


def _begin(
    plan: Plan, store: Store, workers: Workers, progress: Progress, goal: Goal | None
) -> tuple[Recorder, Schedule]:
    """Find out which stored votes count, and make the sweep the run's current one."""
    records, stored = earlier_records(store), StoredVotes(store)
    plan, errors, replayed_draws = identified(plan, store, records, stored, workers, progress.tell)
    manifest = plan.manifest(store.write_plan(plan.examples), records, stored.has_votes)
    manifest = manifest.model_copy(update={"attempts": tuple(sorted(stored.attempts))})
    del stored  # the recorder reads the votes again, and a large run's should be held once
    if goal:
        manifest = goal.adopt(Results(store, manifest))

    recorder = Recorder(store, manifest, replayed_draws, progress.tell)
    recorder.retry_seconds = min(recorder.retry_seconds, plan.sweep.resources.wait_timeout)
    failed = [Failure(c.id, c.name, None, errors[c.id]) for c in plan.cells if c.id in errors]
    standing = [f for f in standing_failures(store, manifest, goal) if f.cell_id not in errors]
    results = recorder.begin([*failed, *standing])
    cells = []
    for cell, so_far in zip(plan.cells, results.current, strict=True):
        at_hand = so_far, plan.examples, recorder.parts
        jobs = CellJobs(cell, Rounds(*at_hand, goal) if goal else Backlog(*at_hand), plan)
        jobs.error = errors.get(cell.id)
        jobs.standing = {f.example: f.reason for f in standing if f.cell_id == cell.id}
        jobs.needs_preflight = needs_preflight(so_far, bool(jobs.standing), goal)
        cells.append(jobs)
    return recorder, Schedule(cells)


class _Session:
    """The driver's loop. However it ends, what has arrived is stored first."""

    def __init__(
        self, schedule: Schedule, workers: Workers, recorder: Recorder, progress: Progress
    ) -> None:
        self._schedule, self._workers = schedule, workers
        self._recorder, self._progress = recorder, progress

    def run(self, outcome_if_whole: str) -> Results:
        try:
            with self._progress.following(list(self._schedule.cells.values())):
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
        return self._recorder.end(failures, "incomplete" if failures else outcome_if_whole)

    def _step(self) -> None:
        pool = self._workers.pool
        outcomes = pool.step(lambda held: self._schedule.next_job(held, pool.size))
        # Midway, a stage that is just whole is neither among the parts nor among the votes.
        with self._workers.uninterrupted():
            answered = dict.fromkeys(map(self._take_in, outcomes))
            for jobs in answered:
                if (votes := jobs.record()) is not None:
                    self._recorder.add(votes)
        self._schedule.advance(answered)
        if self._recorder.is_due:
            self._recorder.commit(self._failures())
        self._progress.update()
        self._workers.check_signal()

    def _take_in(self, outcome: Outcome) -> CellJobs:
        jobs = self._schedule.cells[outcome.job.cell.id]
        draws, error = jobs.draws, jobs.error
        jobs.settle(outcome)
        if isinstance(outcome.result, Sampled):
            self._recorder.add_draws(jobs.draws - draws, outcome.result.device)
        elif isinstance(outcome.result, Preflight) and jobs.preflight:
            self._recorder.add_preflight(jobs.cell.id, jobs.preflight)
            self._progress.preflight(jobs.cell, jobs.preflight)
        if jobs.error and not error:
            self._progress.tell(f"Failed: {jobs.cell.title}: {jobs.error}")
        return jobs

    def _failures(self) -> list[Failure]:
        return [failure for jobs in self._schedule.cells.values() for failure in jobs.failures]

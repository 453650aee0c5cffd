"""Which cell a free worker serves next."""

import math
from collections.abc import Iterable
from itertools import chain

from raycert.driver.cell_jobs import CellJobs
from raycert.work import Job

CALLS_A_SECOND = 600  # to workers: with more, the driver would have no time for their answers


class Schedule:
    """Keeps a worker on the classifier that it holds, since loading and tuning one take time."""

    def __init__(self, cells: list[CellJobs]) -> None:
        self.cells = {jobs.cell.id: jobs for jobs in cells}
        self._unfinished: dict[str, list[CellJobs]] = {}
        for jobs in cells:
            if not jobs.finished:
                self._unfinished.setdefault(jobs.cell.classifier_id, []).append(jobs)

    @property
    def finished(self) -> bool:
        return not self._unfinished

    def next_job(self, held: str | None, workers: int) -> Job | None:
        jobs = _with_job(self._unfinished.get(held or "", [])) or self._least_served()
        if jobs is None:
            return None
        alike = self._unfinished[jobs.cell.classifier_id]
        draws = sum(other.backlog.left * other.backlog.scheme.typical_draws for other in alike)
        sharing = max(1, workers // len(self._unfinished))
        return jobs.next_job(self._fair_seconds(workers), draws // sharing)

    def advance(self, answered: Iterable[CellJobs]) -> None:
        """Go on with the cells whose jobs have ended."""
        for jobs in answered:
            jobs.backlog.advance()
            if jobs.finished:
                alike = self._unfinished[jobs.cell.classifier_id]
                alike.remove(jobs)
                if not alike:
                    del self._unfinished[jobs.cell.classifier_id]

    def _fair_seconds(self, workers: int) -> float:
        """Units shrink towards the end, so that no worker is left to finish alone."""
        cells = list(chain.from_iterable(self._unfinished.values()))
        in_sight = sum(jobs.seconds_in_sight for jobs in cells)
        share = in_sight / workers
        if any(jobs.has_more_than_in_sight for jobs in cells):
            share *= 2  # so units grow to their full length, once half of the workers are busy
        # Units of u seconds occupy in_sight / u workers, who make in_sight / u^2 calls a second.
        return max(share, math.sqrt(in_sight / CALLS_A_SECOND))

    def _least_served(self) -> CellJobs | None:
        ready = [cells for cells in self._unfinished.values() if _with_job(cells)]
        return _with_job(min(ready, key=lambda ls: sum(x.in_flight for x in ls), default=[]))


def _with_job(cells: list[CellJobs]) -> CellJobs | None:
    return next((jobs for jobs in cells if jobs.has_job()), None)

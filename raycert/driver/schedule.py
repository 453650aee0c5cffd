"""Which cell a free worker serves next."""

from raycert.driver.cell_jobs import CellJobs
from raycert.store.schemas import StageRow
from raycert.work import Job, Outcome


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
        return jobs.next_job(workers, draws // sharing)

    def settle(self, outcome: Outcome) -> list[StageRow]:
        cell = outcome.job.cell
        jobs = self.cells[cell.id]
        votes = jobs.settle(outcome)
        if jobs.finished:
            self._unfinished[cell.classifier_id].remove(jobs)
            if not self._unfinished[cell.classifier_id]:
                del self._unfinished[cell.classifier_id]
        return votes

    def _least_served(self) -> CellJobs | None:
        ready = [cells for cells in self._unfinished.values() if _with_job(cells)]
        return _with_job(min(ready, key=lambda ls: sum(x.in_flight for x in ls), default=[]))


def _with_job(cells: list[CellJobs]) -> CellJobs | None:
    return next((jobs for jobs in cells if jobs.has_job()), None)

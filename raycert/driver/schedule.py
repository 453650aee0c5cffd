"""Which cell a free worker serves next."""

from raycert.driver.lane import Lane
from raycert.store.schemas import Vote
from raycert.work import Job, Outcome


class Schedule:
    """Keeps a worker on the classifier that it holds, since loading and tuning one take time."""

    def __init__(self, lanes: list[Lane]) -> None:
        self.lanes = {lane.cell.id: lane for lane in lanes}
        self._unfinished: dict[str, list[Lane]] = {}
        for lane in lanes:
            if not lane.finished:
                self._unfinished.setdefault(lane.cell.classifier_id, []).append(lane)

    @property
    def finished(self) -> bool:
        return not self._unfinished

    def next_job(self, held: str | None, workers: int) -> Job | None:
        lane = _with_job(self._unfinished.get(held or "", [])) or self._least_served()
        if lane is None:
            return None
        alike = self._unfinished[lane.cell.classifier_id]
        draws = sum(other.ledger.left * other.ledger.scheme.typical_draws for other in alike)
        sharing = max(1, workers // len(self._unfinished))
        return lane.next_job(workers, draws // sharing)

    def settle(self, outcome: Outcome) -> list[Vote]:
        cell = outcome.job.cell
        lane = self.lanes[cell.id]
        votes = lane.settle(outcome)
        if lane.finished:
            self._unfinished[cell.classifier_id].remove(lane)
            if not self._unfinished[cell.classifier_id]:
                del self._unfinished[cell.classifier_id]
        return votes

    def _least_served(self) -> Lane | None:
        ready = [lanes for lanes in self._unfinished.values() if _with_job(lanes)]
        return _with_job(min(ready, key=lambda ls: sum(x.in_flight for x in ls), default=[]))


def _with_job(lanes: list[Lane]) -> Lane | None:
    return next((lane for lane in lanes if lane.has_job()), None)

"""One worker, in the driver's own process."""

from collections.abc import Callable

from raycert.sampling.host import Host
from raycert.sweep.sweep import Resources
from raycert.work import Job, Outcome


class InlinePool:
    size = 1

    def __init__(self, resources: Resources) -> None:
        self._host = Host(
            resources.gpus_per_worker, resources.batch_size, resources.cpus_per_worker
        )
        self._held: str | None = None

    def step(self, next_job: Callable[[str | None], Job | None]) -> list[Outcome]:
        job = next_job(self._held)
        if job is None:
            return []
        self._held = job.cell.classifier_id
        return [Outcome(job, self._host.run(job))]

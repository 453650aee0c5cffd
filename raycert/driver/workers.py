"""Starting workers only once there is a job for them, and stopping cleanly on a signal."""

import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, partial
from types import FrameType

from raycert.driver.cell_jobs import TRIES
from raycert.errors import Interrupted
from raycert.sweep.sweep import Resources
from raycert.work import Answer, CellError, Job, Lost, Outcome, Pool

OpenPool = Callable[[Resources, Callable[[str], None]], AbstractContextManager[Pool]]


class InlinePool:
    """One worker, in the driver's own process."""

    size = 1

    def __init__(self, run: Callable[[Job], Answer | CellError | Lost]) -> None:
        self._run = run
        self._held: str | None = None

    def step(self, next_job: Callable[[str | None], Job | None]) -> list[Outcome]:
        job = next_job(self._held)
        if job is None:
            return []
        self._held = job.cell.classifier_id
        return [Outcome(job, self._run(job))]


def inline(resources: Resources, tell: Callable[[str], None]) -> AbstractContextManager[Pool]:
    from raycert.sampling.host import Host  # imports torch

    host = Host(resources.gpus_per_worker, resources.cpus_per_worker, resources)
    return nullcontext(InlinePool(host.run))


class Workers(ExitStack):
    def __init__(self, open_pool: OpenPool, resources: Resources, tell: Callable[[str], None]):
        super().__init__()
        self._open = partial(open_pool, resources, tell)
        self._signal: int | None = None
        self._may_interrupt = True

    @cached_property
    def pool(self) -> Pool:
        # Twice: Ray must not be left half started, and starting it replaces the handlers.
        self.enter_context(self._noting_signals())
        pool = self.enter_context(self._open())
        self.enter_context(self._noting_signals())
        return pool

    def check_signal(self) -> None:
        if self._signal is not None:
            raise Interrupted(self._signal)

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Even a second signal waits for this to end."""
        self._may_interrupt = False
        try:
            yield
        finally:
            self._may_interrupt = True

    def gather(self, jobs: Iterable[Job]) -> list[Answer | CellError]:
        """The answer to each job, in order."""
        asked = list(jobs)
        waiting = deque(asked)
        answers: dict[int, Answer | CellError] = {}
        losses: Counter[int] = Counter()
        while len(answers) < len(asked):
            for job, result in self.pool.step(lambda _: waiting.popleft() if waiting else None):
                losses[id(job)] += isinstance(result, Lost)
                if not isinstance(result, Lost):
                    answers[id(job)] = result
                elif losses[id(job)] < TRIES:
                    waiting.append(job)
                else:
                    answers[id(job)] = CellError(f"failed {TRIES} times: {result.reason}")
            self.check_signal()
        return [answers[id(job)] for job in asked]

    @contextmanager
    def _noting_signals(self) -> Iterator[None]:
        def note(number: int, frame: FrameType | None) -> None:
            if self._signal is not None and self._may_interrupt:
                raise Interrupted(number)  # a second signal does not wait for the unit to end
            self._signal = number

        on_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
        before = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

"""Work that the driver's loop does not wait for."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait


class Background:
    """One task at a time, on a thread of its own. `wait` raises what the task raised."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._task: Future[object] | None = None

    @property
    def is_busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self, task: Callable[[], object]) -> None:
        self.wait()
        self._task = self._thread.submit(task)

    def wait(self) -> None:
        if self._task:
            self._task.result()

    def close(self) -> None:
        """Wait for the task to end, however it does."""
        if self._task:
            wait([self._task])  # once a `join` is interrupted, Python takes its thread to be over
        self._thread.shutdown()

"""Work in a process of its own, whose way of ending is not the command's exit code.

Ray ends a driver that loses its node or head with exit code 1, which no handler can change.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import TypeVar

from raycert.errors import RaycertError

Result = TypeVar("Result")


def run_apart(work: Callable[[], Result]) -> Result:
    """Returns or raises what `work` does. It gets this process's signals, and dies with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        try:
            with _forwarding_signals(other.submit(_attach).result()):
                return other.submit(work).result()
        except BrokenProcessPool:
            raise RaycertError(
                "sampling ended abruptly, as when Ray loses its head or memory runs out. What was "
                "stored is intact: the same command resumes"
            ) from None


def _attach() -> int:
    os.setsid()  # or Ctrl-C would arrive twice, and a second signal does not wait for votes
    threading.Thread(target=_die_with, args=[multiprocessing.parent_process()], daemon=True).start()
    return os.getpid()


def _die_with(parent: BaseProcess) -> None:
    parent.join()
    os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def _forwarding_signals(pid: int) -> Iterator[None]:
    def forward(number: int, frame: FrameType | None) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, number)

    before = {number: signal.signal(number, forward) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

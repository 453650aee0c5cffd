"""Many requests to an object store at once, since each waits far longer than it works."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

from raycert.locations import REQUESTS_AT_ONCE

T = TypeVar("T")

_BYTES_AHEAD = 2**28


def reads_at_once(bytes_each: int) -> int:
    return max(1, min(REQUESTS_AT_ONCE, _BYTES_AHEAD // max(1, bytes_each)))


@contextmanager
def prefetching(
    fetch: Callable[[int], T], indices: Iterable[int], at_once: int
) -> Iterator[Callable[[int], T]]:
    """`fetch`, but faster for a caller that asks for about these indices, in about this order.

    At most `at_once` results are held. An error is raised only when its index is asked for.
    """
    if at_once == 1:
        yield fetch
        return
    pool = ThreadPoolExecutor(at_once)
    try:
        yield _Window(fetch, indices, at_once, pool).take
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # a store that is down answers late


class _Window(Generic[T]):
    """Any thread may take from it."""

    def __init__(
        self, fetch: Callable[[int], T], indices: Iterable[int], size: int, pool: ThreadPoolExecutor
    ) -> None:
        self._fetch, self._coming, self._size, self._pool = fetch, iter(indices), size, pool
        self._started: dict[int, Future[T]] = {}
        self._taken_early: set[int] = set()  # fetched again, they would hold a place for ever
        self._lock = threading.Lock()

    def take(self, index: int) -> T:
        with self._lock:
            self._fill()
            started = self._started.pop(index, None)
            if started is None:
                self._taken_early.add(index)
        return started.result() if started else self._fetch(index)

    def _fill(self) -> None:
        while len(self._started) < self._size and (index := next(self._coming, None)) is not None:
            if index not in self._started and index not in self._taken_early:
                self._started[index] = self._pool.submit(self._fetch, index)

"""`raycert status --watch`: following a submit from another process."""

import time

from raycert.analysis.results import read_results
from raycert.analysis.status import RUNNING, state_of, status_of
from raycert.progress import Display, duration
from raycert.store.pending import read_pending
from raycert.store.store import Store

LOOK_SECONDS = 1.0
START_SECONDS = 120.0  # for a submit that has just been started to reach its run
READING_SHARE = 0.1  # of the time, since reading a large run takes seconds


class Watch(Display):
    def __init__(self, run: str) -> None:
        super().__init__()
        self._run, self._store = run, Store(run)
        self._read_at = 0.0
        self._first: tuple[float, int] | None = None  # a time, and the examples done by then

    def until_it_stops(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        if self._awaits_submit:
            self.tell(f"Waiting up to {duration(START_SECONDS)} for a submit to start.")
        while self._awaits_submit and time.monotonic() < deadline:
            time.sleep(LOOK_SECONDS)
        with self._showing():
            while state_of(self._store) == RUNNING:
                if self._is_due and time.monotonic() >= self._read_at:
                    self._show_progress()
                time.sleep(LOOK_SECONDS)

    @property
    def _awaits_submit(self) -> bool:
        is_starting = any(each.refusal is None for each in read_pending(self._store))
        return state_of(self._store) != RUNNING and (is_starting or not self._store.manifest())

    def _show_progress(self) -> None:
        if not self._store.manifest():
            return
        began = time.monotonic()
        found = status_of(read_results(self._run))
        self._read_at = began + (time.monotonic() - began) / READING_SHARE
        done, examples = found["examples_done"], found["examples"]
        text = f"{done:,} of {examples:,} examples x cells"
        self._first = first_time, first_done = self._first or (began, done)
        if done > first_done:
            seconds_each = (began - first_time) / (done - first_done)
            text += f", about {duration(seconds_each * (examples - done))} left"
        self._show(done / max(examples, 1), text)

"""What a submit says while it runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from raycert.driver.cell_jobs import CellJobs
from raycert.progress import Display, duration
from raycert.sweep.cells import Cell
from raycert.work import Preflight


class Progress(Display):
    def __init__(self) -> None:
        super().__init__()
        self._cells: list[CellJobs] = []
        self._first: tuple[float, int] | None = None  # time and draws
        self._stored_share = 0.0

    def preflight(self, cell: Cell, found: Preflight) -> None:
        self.tell(
            f"{cell.title}: {found.clean_accuracy:.0%} right clean and {found.noisy_accuracy:.0%} "
            f"under noise, on {found.examples} examples ({found.device}, batch {found.batch_size})"
        )
        for warning in found.warnings:
            self.tell(f"Warning: {cell.title}: {warning}")
        for note in found.notes:
            self.tell(f"Note: {cell.title}: {note}")

    @contextmanager
    def following(self, cells: list[CellJobs]) -> Iterator[None]:
        self._cells = cells
        done, total = self._examples()
        if done:
            self._stored_share = done / total
            self.tell(f"{done:,} of {total:,} examples x cells are already stored.")
        with self._showing():
            yield
        if self._first:
            self.tell(f"  {self._summary()[1]}")

    def update(self) -> None:
        # Rates start at the first votes, so that loading and tuning do not dilute them.
        if self._first is None and any(jobs.draws for jobs in self._cells):
            self._summary()
        elif self._first and self._is_due:
            self._show(*self._summary())

    def _examples(self) -> tuple[int, int]:
        backlogs = [jobs.backlog for jobs in self._cells]
        done = sum(backlog.done for backlog in backlogs)
        return done, done + sum(backlog.left + len(backlog.failures) for backlog in backlogs)

    def _summary(self) -> tuple[float, str]:
        done, total = self._examples()
        now, draws = time.monotonic(), sum(jobs.draws for jobs in self._cells)
        draws_left = sum(jobs.draws_left for jobs in self._cells)
        self._first = self._first or (now, draws)
        began, first_draws = self._first
        text = f"{done:,}/{total:,} examples x cells"
        if draws > first_draws:
            rate = (draws - first_draws) / (now - began)
            text += f", {rate:,.0f} passes/s"
            text += f", {duration(draws_left / rate)} left" if draws_left else ""
        return 1 - (1 - self._stored_share) * draws_left / (draws + draws_left), text

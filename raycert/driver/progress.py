"""What a submit says while it runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from raycert.driver.lane import Lane
from raycert.progress import Display, duration
from raycert.sweep.cells import Cell
from raycert.work import Preflight


class Progress(Display):
    def __init__(self) -> None:
        super().__init__()
        self._lanes: list[Lane] = []
        self._first: tuple[float, int, float] | None = None  # time, draws and share done

    def preflight(self, cell: Cell, found: Preflight) -> None:
        self.tell(
            f"{cell.title}: {found.clean_accuracy:.0%} right clean and {found.noisy_accuracy:.0%} "
            f"under noise, on {found.examples} examples ({found.device}, batch {found.batch_size})"
        )
        for warning in found.warnings:
            self.tell(f"Warning: {cell.title}: {warning}")

    @contextmanager
    def following(self, lanes: list[Lane]) -> Iterator[None]:
        self._lanes = lanes
        done, total = self._examples()
        if done:
            self.tell(f"{done:,} of {total:,} examples x cells are already stored.")
        with self._showing():
            yield
        if self._first:
            self.tell(f"  {self._summary()[1]}")

    def update(self) -> None:
        # Rates start at the first votes, so that loading and tuning do not dilute them.
        if self._first is None and any(lane.draws for lane in self._lanes):
            self._summary()
        elif self._first and self._is_due:
            self._show(*self._summary())

    def _examples(self) -> tuple[int, int]:
        ledgers = [lane.ledger for lane in self._lanes]
        done = sum(ledger.done for ledger in ledgers)
        return done, done + sum(ledger.left + len(ledger.failures) for ledger in ledgers)

    def _summary(self) -> tuple[float, str]:
        done, total = self._examples()
        now, draws = time.monotonic(), sum(lane.draws for lane in self._lanes)
        share = 1 - sum(lane.examples_left for lane in self._lanes) / total
        self._first = self._first or (now, draws, share)
        began, first_draws, first_share = self._first
        text = f"{done:,}/{total:,} examples x cells"
        if draws > first_draws:
            text += f", {(draws - first_draws) / (now - began):,.0f} passes/s"
        if first_share < share < 1:
            text += f", {duration((now - began) * (1 - share) / (share - first_share))} left"
        return share, text

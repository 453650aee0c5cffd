"""Progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from raycert.driver.lane import Lane
from raycert.report.wording import printable
from raycert.sweep.cells import Cell
from raycert.work import Preflight

BAR_SECONDS = 0.2
LINE_SECONDS = 10.0


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._lanes: list[Lane] = []
        self._live: Live | None = None
        self._show_at = 0.0
        self._first: tuple[float, int, float] | None = None  # time, draws and share done

    def tell(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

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
        if not self._console.is_terminal:
            yield
            if self._first:
                self.tell(self._summary()[1])
            return
        with Live(console=self._console, transient=True, redirect_stdout=False) as self._live:
            yield

    def update(self) -> None:
        if time.monotonic() < self._show_at or not any(lane.draws for lane in self._lanes):
            return
        is_first = self._first is None  # no rate is known yet
        share, text = self._summary()
        self._show_at = time.monotonic() + (BAR_SECONDS if self._live else LINE_SECONDS)
        if self._live:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(total=1, completed=share, width=20), text)
            self._live.update(row)
        elif not is_first:
            self.tell(text)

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


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.0f} s"

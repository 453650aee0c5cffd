"""Progress on stderr: a bar on a terminal, and a plain line now and then elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from raycert.report.wording import printable

BAR_SECONDS = 0.2
LINE_SECONDS = 10.0


class Display:
    """Messages and a progress bar. Their text is never read as rich's markup."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._live: Live | None = None
        self._show_at = 0.0

    def tell(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    @contextmanager
    def _showing(self) -> Iterator[None]:
        """While this lasts, `_show` draws a bar, if stderr is a terminal."""
        if self._console.is_terminal:
            self._show_at = 0.0
            with Live(console=self._console, transient=True, redirect_stdout=False) as self._live:
                yield
        else:
            self._show_at = time.monotonic() + LINE_SECONDS
            yield

    @property
    def _is_due(self) -> bool:
        return time.monotonic() >= self._show_at

    def _show(self, share_done: float, text: str) -> None:
        self._show_at = time.monotonic() + (BAR_SECONDS if self._live else LINE_SECONDS)
        if self._live:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(total=1, completed=share_done, width=20), printable(text))
            self._live.update(row)
        else:
            self.tell(f"  {text}")


class Ticker(Display):
    """The progress of one long loop at a time."""

    _began = 0.0
    _latest = ""

    @contextmanager
    def running(self) -> Iterator[None]:
        """Time a loop, and leave its last update on the screen."""
        self._began = time.monotonic()
        with self._showing():
            yield
        self.tell(f"  {self._latest}, in {duration(time.monotonic() - self._began)}")

    def update(self, share_done: float, text: str) -> None:
        self._latest = text
        if self._is_due:
            left = (time.monotonic() - self._began) * (1 - share_done) / share_done
            self._show(share_done, f"{text}, {duration(left)} left")


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.0f} s"

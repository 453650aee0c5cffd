"""The progress of one long loop, on stderr: a bar on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from raycert.driver.progress import LINE_SECONDS, duration
from raycert.report.wording import printable


class Ticker:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._live: Live | None = None
        self._began = self._told = 0.0
        self._latest = ""

    def tell(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Time a loop, and leave its last update on the screen."""
        self._began = self._told = time.monotonic()
        live = Live(console=self._console, transient=True, redirect_stdout=False)
        with live if self._console.is_terminal else nullcontext() as self._live:
            yield
        self.tell(f"  {self._latest}, in {duration(time.monotonic() - self._began)}")

    def update(self, share_done: float, text: str) -> None:
        now, self._latest = time.monotonic(), text
        text += f", {duration((now - self._began) * (1 - share_done) / share_done)} left"
        if self._live:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(total=1, completed=share_done, width=20), text)
            self._live.update(row)
        elif now - self._told >= LINE_SECONDS:
            self._told = now
            self.tell(f"  {text}")

"""The public face of a stored run."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from raycert.analysis.results import Results, read_results
from raycert.report.layout import Layout
from raycert.report.questions import QuestionFlags
from raycert.report.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run:
    """A run's tables, as Arrow tables. Get one from `open_run`, `submit` or `evaluate`."""

    def __init__(self, results: Results) -> None:
        self._results = results

    def __repr__(self) -> str:
        return f"Run({self.uri!r})"

    def _repr_html_(self) -> str:
        from raycert.report import page  # imports matplotlib

        return page.for_notebook(Report([self._results]))

    def plot(
        self,
        ax: Any = None,
        *,
        figure: str = "curves",
        norm: str | Sequence[str] | None = None,
        certificate: str | Sequence[str] | None = None,
        intervals: bool = True,
        each_seed: bool = False,
        panels: str | Sequence[str] | None = None,
        size: tuple[float, float] | None = None,
        radius_range: tuple[float, float] | None = None,
    ) -> "Figure":
        """The figure of `raycert report --plot`, with a panel for each norm.

        It is drawn on `ax`, if that is given: matplotlib axes, or as many as there are panels.
        `panels` names what else gets a panel of its own, such as "model". `size` is in inches.
        """
        from raycert.report import figures  # imports matplotlib

        questions = QuestionFlags(certificate=_several(certificate), norm=_several(norm))
        given = None if ax is None else list(np.ravel(ax))
        report = Report(questions.put_to([self._results]), each_seed=each_seed)
        layout = Layout(_several(panels), size, radius_range, intervals)
        return figures.plot(report, figure, given, layout)

    @property
    def uri(self) -> str:
        return self._results.store.location

    @property
    def complete(self) -> bool:
        """Whether every planned example of every current cell has all the votes that it needs."""
        return self._results.complete

    @property
    def cells(self) -> pa.Table:
        """Every cell ever submitted. Only those marked `current` appear in the results."""
        return self._results.cells

    @property
    def votes(self) -> pa.Table:
        return self._results.votes

    @property
    def certificates(self) -> pa.Table:
        return self._results.certificates

    @property
    def accuracy(self) -> pa.Table:
        return self._results.accuracy

    @property
    def failures(self) -> pa.Table:
        """What the latest submit set aside. A null `example` stands for a whole cell."""
        return self._results.failures


def open_run(uri: str | os.PathLike[str]) -> Run:
    """Open the run in a folder, or at an s3:// or gs:// URI. Reading it never executes code."""
    return Run(read_results(uri))


def _several(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return () if names is None else tuple(map(str, np.ravel(names)))

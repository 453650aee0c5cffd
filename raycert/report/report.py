"""What a report is about: some cells of some runs, and the radii to tabulate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from raycert.analysis.curves import Curve
from raycert.analysis.results import Results
from raycert.analysis.seeds import Series, series_of
from raycert.analysis.source import Source
from raycert.errors import InputError
from raycert.report.renaming import new_names_of, renamed
from raycert.report.wording import some
from raycert.store.manifest import CellRecord, LogRecord


@dataclass(frozen=True)
class Selection:
    """Which cells to keep. An empty field keeps all."""

    model: tuple[str, ...] = ()
    measure: tuple[str, ...] = ()
    scale: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    levels: tuple[int, ...] = ()  # 0 stands for noise without levels

    def keeps(self, cell: CellRecord | LogRecord) -> bool:
        return all(
            not wanted or any(_matches(value, cell, name) for value in wanted)
            for name, wanted in vars(self).items()
        )

    def verify(self, cells: Sequence[CellRecord | LogRecord]) -> None:
        """Refuse a value that keeps no cell: a typing mistake must not drop a model unnoticed."""
        kept = [cell for cell in cells if self.keeps(cell)]
        for name, wanted in vars(self).items():
            for value in wanted:
                if not any(_matches(value, cell, name) for cell in kept):
                    raise InputError(
                        f"--{name} {value} leaves no cell. Choose among: "
                        + some([cell.title for cell in cells], most=20)
                    )


def _matches(wanted: str | float, cell: CellRecord | LogRecord, name: str) -> bool:
    if name == "model":
        return wanted in (cell.model, cell.model_title)  # "ours (seed 0)" chooses one seed
    found = getattr(cell, name)
    if isinstance(wanted, float) and isinstance(found, float):
        return math.isclose(wanted, found, rel_tol=1e-5)  # tables print six digits
    return wanted == (0 if found is None and isinstance(wanted, int) else found)


def _records_of(run: Results) -> list[CellRecord | LogRecord]:
    return [*run.manifest.current, *run.manifest.logs]


@dataclass(frozen=True)
class Report:
    runs: Sequence[Results]
    selection: Selection = Selection()
    each_seed: bool = False
    renames: Sequence[str] = ()  # each as OLD=NEW

    @cached_property
    def new_names(self) -> dict[str, str]:
        runs = self._stored_runs.items()
        cells = [(name, cell) for name, run in runs for cell in _records_of(run)]
        return new_names_of(self.renames, cells)

    @cached_property
    def named_runs(self) -> dict[str, Results]:
        return {self.new_names.get(name, name): run for name, run in self._stored_runs.items()}

    @cached_property
    def _stored_runs(self) -> dict[str, Results]:
        """Each run under the last part of its location, or under as many as tell it apart."""
        paths = [PurePosixPath(run.store.location).parts for run in self.runs]
        for depth in range(1, max(map(len, paths)) + 1):
            names = [str(PurePosixPath(*parts[-depth:])) for parts in paths]
            if len(set(names)) == len(set(paths)):
                break
        return dict(zip(names, self.runs, strict=True))

    @cached_property
    def sources(self) -> list[tuple[str, Source]]:
        """The chosen cells, each with its run's name."""
        every = [(name, found) for name, run in self._stored_runs.items() for found in run.sources]
        self.selection.verify([found.cell for _, found in every])
        return [
            (self.new_names.get(name, name), renamed(found, self.new_names))
            for name, found in every
            if self.selection.keeps(found.cell)
        ]

    @cached_property
    def curves(self) -> list[Curve]:
        curves = [replace(c, run=run) for run, found in self.sources for c in found.curves()]
        if not curves:
            raise InputError("none of the chosen logs has radii in this norm: choose another")
        return curves

    @cached_property
    def series(self) -> list[Series]:
        """What tables and figures show: the curves, with the mean in place of a model's seeds."""
        return series_of(self.curves, each_seed=self.each_seed)

    @cached_property
    def grids(self) -> dict[str, tuple[float, ...]]:
        """For each norm that has a curve, the radii that any of the runs asks about."""
        radii: dict[str, set[float]] = {curve.norm: set() for curve in self.curves}
        for run in self.runs:
            for norm, asked in run.manifest.certify.radii.items():
                radii.get(norm, set()).update(asked)
        return {norm: tuple(sorted(asked)) for norm, asked in radii.items()}

    @cached_property
    def failures(self) -> list[dict[str, Any]]:
        """The chosen cells' rows of `failures`, each with the names of its run and cell."""
        cells = {(run, found.cell.cell_id): found.cell for run, found in self.sources}
        return [
            {"run": run, "cell": cell.title, **row, "model": cell.model}
            for run, results in self.named_runs.items()
            for row in results.failures.to_pylist()
            if (cell := cells.get((run, row["cell_id"])))
        ]

    @property
    def class_names(self) -> dict[str, dict[int, str]]:
        """Each run's, where its dataset names them."""
        return {name: run.manifest.class_names for name, run in self.named_runs.items()}

    @property
    def complete(self) -> bool:
        return all(self.named_runs[run].is_complete(found) for run, found in self.sources)

    def in_norm(self, norm: str) -> list[Series]:
        return [series for series in self.series if series.norm == norm]

"""What a report is about: some cells of some runs, and the radii to tabulate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from raycert.analysis.curves import Curve
from raycert.analysis.results import Results
from raycert.analysis.source import Source
from raycert.errors import InputError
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
            not wanted or any(_matches(value, getattr(cell, field)) for value in wanted)
            for field, wanted in vars(self).items()
        )

    def verify(self, cells: Sequence[CellRecord | LogRecord]) -> None:
        """Refuse a value that keeps no cell: a typing mistake must not drop a model unnoticed."""
        kept = [cell for cell in cells if self.keeps(cell)]
        for field, wanted in vars(self).items():
            for value in wanted:
                if not any(_matches(value, getattr(cell, field)) for cell in kept):
                    raise InputError(
                        f"--{field} {value} leaves no cell. Choose among: "
                        + some([cell.title for cell in cells], most=20)
                    )


def _matches(wanted: str | float, found: str | float | None) -> bool:
    if isinstance(wanted, float) and isinstance(found, float):
        return math.isclose(wanted, found, rel_tol=1e-5)  # tables print six digits
    return wanted == (0 if found is None and isinstance(wanted, int) else found)


@dataclass(frozen=True)
class Report:
    runs: Sequence[Results]
    selection: Selection = Selection()

    @cached_property
    def named_runs(self) -> dict[str, Results]:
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
        every = [(name, found) for name, run in self.named_runs.items() for found in run.sources]
        self.selection.verify([found.cell for _, found in every])
        return [(name, found) for name, found in every if self.selection.keeps(found.cell)]

    @cached_property
    def curves(self) -> list[Curve]:
        curves = [replace(c, run=run) for run, found in self.sources for c in found.curves()]
        if not curves:
            raise InputError("none of the chosen logs has radii in this norm: choose another")
        return curves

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
        names = {(run, found.cell.cell_id): found.cell.title for run, found in self.sources}
        return [
            {"run": run, "cell": names[run, row["cell_id"]], **row}
            for run, results in self.named_runs.items()
            for row in results.failures.to_pylist()
            if (run, row["cell_id"]) in names
        ]

    @property
    def complete(self) -> bool:
        return all(self.named_runs[run].is_complete(found) for run, found in self.sources)

    def in_norm(self, norm: str) -> list[Curve]:
        return [curve for curve in self.curves if curve.norm == norm]

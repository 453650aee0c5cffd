"""Certified accuracy at every radius, for one cell under one certificate in one norm.

This is the one place that counts certified examples: for tables, figures and the gate alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from raycert.maths import confidence
from raycert.maths.numerics import Bools, Floats
from raycert.schemes import Ints
from raycert.store.manifest import CellRecord, LogRecord

NOT_CORRECT = -1.0  # the radius of a wrong answer or an abstention: below any that is asked about
INTERVAL_TAIL = 0.025  # `ci_low` to `ci_high` is a two-sided 95% interval


class Entry(NamedTuple):
    radius: float
    certified: int
    certified_accuracy: float
    ci_low: float
    ci_high: float
    lower_bound: bool  # whether more draws could raise it
    out_of_reach: bool


@dataclass(frozen=True, eq=False)
class Curve:
    cell: CellRecord | LogRecord
    plan: pa.Table  # example, label and input_digest (which a log lacks), sorted by example
    certificate: str
    norm: str
    alpha: float | None
    examples: Ints  # those that are done, in order
    radii: Floats  # of each of them
    abstained: int | None  # None for votes that stopped early, which do not tell
    bound: str | None = None
    within_bounds: bool = False  # whether the radii hold only for attacks within the data's bounds
    p_lower: Floats | None = None
    reach: float | None = None  # the largest radius that n could certify
    vacuous: str | None = None  # why the certificate gives radius 0 under this noise, if it does
    stopped_for: tuple[float, ...] | None = None  # the radii that sampling stopped early for
    # Published tables count `radius >= r`. raycert's own radii certify only what is under them.
    counts_equal_radius: bool = False
    theorems: frozenset[str] = frozenset()  # those that `certificate` stands for
    definition: str = ""  # of its model: see `definition_of`
    run: str = ""  # its name in a report

    @property
    def imported(self) -> bool:
        return isinstance(self.cell, LogRecord)

    @property
    def stopped_early(self) -> bool:
        return self.stopped_for is not None

    @property
    def missing(self) -> int:
        return self.cell.examples - len(self.radii)

    def is_settled_at(self, radius: float) -> bool:
        """Whether every example has its result, and no more draws would be spent on this radius."""
        return not self.missing and (self.stopped_for is None or radius in self.stopped_for)

    @property
    def correct(self) -> int:
        """How many examples the smoothed classifier labels rightly, without abstaining."""
        return int((self.radii != NOT_CORRECT).sum())

    @property
    def average_radius(self) -> float:
        """Over the planned examples, with 0 for each that is not certified."""
        return float(np.maximum(self.radii, 0).sum() / self.cell.examples)

    @cached_property
    def labels(self) -> dict[str, str]:
        units = f" (units: {self.cell.units})" if self.cell.units else ""
        seed = self.cell.model_seed
        return {
            "run": self.run,
            "dataset": (self.cell.dataset or "") + units,
            "model": self.cell.model,
            "noise": self.cell.noise_name,
            "seed": "" if seed is None else f"seed {seed}",
            "certificate": self.certificate + (" within bounds" if self.within_bounds else ""),
        }

    @property
    def names(self) -> dict[str, Any]:
        """The columns that say what a row of `certificates` or `accuracy` is about."""
        of_cell: tuple[str, ...] = "cell_id", "model", "model_seed"
        of_cell += "measure", "scale", "std", "levels", "scheme", "units"
        own = "certificate", "norm", "alpha", "bound", "within_bounds"
        return {n: getattr(self.cell, n) for n in of_cell} | {n: getattr(self, n) for n in own}

    def of_rows(self, rows: Ints) -> "Curve":
        """The curve of these rows of the plan alone."""
        plan = self.plan.take(rows)
        done = np.isin(self.examples, plan["example"].to_numpy())
        return replace(
            self,
            cell=self.cell.model_copy(update={"examples": len(plan)}),
            plan=plan,
            examples=self.examples[done],
            radii=self.radii[done],
            abstained=None,
            p_lower=None,
        )

    def holds(self, radius: float) -> Bools:
        """Whether each example that is done is certified at this radius."""
        return self.radii >= radius if self.counts_equal_radius else self.radii > radius

    def certified(self, grid: Sequence[float] | Floats) -> Ints:
        """How many examples `holds` is true of, at each radius."""
        under = np.searchsorted(self._sorted, grid, "left" if self.counts_equal_radius else "right")
        return np.asarray(len(self.radii) - under)

    def columns(self, grid: Sequence[float] | Floats) -> dict[str, Any]:
        """An array for each field of `Entry`. Intervals allow any outcome of missing examples."""
        certified, planned, radii = self.certified(grid), self.cell.examples, np.asarray(grid)
        settled = radii if self.stopped_for is None else self.stopped_for
        return {
            "radius": radii,
            "certified": certified,
            "certified_accuracy": certified / planned,
            "ci_low": confidence.lower(certified, planned, INTERVAL_TAIL),
            "ci_high": confidence.upper(certified + self.missing, planned, INTERVAL_TAIL),
            "lower_bound": ~np.isin(radii, settled),  # more draws could raise the count there
            "out_of_reach": (radii >= (np.inf if self.reach is None else self.reach))
            & (certified == 0),
        }

    def entries(self, grid: Sequence[float]) -> list[Entry]:
        columns = (column.tolist() for column in self.columns(grid).values())
        return [Entry(*row) for row in zip(*columns, strict=True)]

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.radii)


class Labelled(Protocol):
    """A curve, or a series of them."""

    @property
    def labels(self) -> dict[str, str]: ...

    @property
    def plan(self) -> pa.Table: ...


_Labelled = TypeVar("_Labelled", bound=Labelled)


def varying(curves: Sequence[Labelled]) -> list[str]:
    """The labels that tell these curves apart. A run is named only where nothing else would."""
    names = [name for name in curves[0].labels if len({c.labels[name] for c in curves}) > 1]
    models = {(curve.labels["model"], curve.labels["run"]) for curve in curves}
    if len(models) == len({model for model, _ in models}):
        return [name for name in names if name != "run"]
    return names


def name_of(curve: Labelled, labels: Sequence[str]) -> str:
    return ", ".join(filter(None, (curve.labels[label] for label in labels)))


def subsets(curves: Sequence[_Labelled]) -> list[list[_Labelled]]:
    """The curves, grouped by their examples: equal indices, labels and input digests."""
    groups: list[tuple[pa.Table, list[_Labelled]]] = []
    for curve in curves:
        for plan, members in groups:
            if plan is curve.plan or plan.equals(curve.plan):
                members.append(curve)
                break
        else:
            groups.append((curve.plan, [curve]))
    return [members for _, members in groups]

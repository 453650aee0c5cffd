"""Certified accuracy at every radius, for one cell under one certificate in one norm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raycert.analysis.derive import CellResults, off_grid, shares
from raycert.analysis.imported import AS_LOGGED, LogResults
from raycert.analysis.schemes import Reals
from raycert.analysis.votes import Ints
from raycert.maths.norms import norm_name
from raycert.report.wording import noise_name
from raycert.store.manifest import CellRecord, LogRecord

NOT_CORRECT = -1.0  # the radius of a wrong answer or an abstention: below any that is asked about


class Entry(NamedTuple):
    radius: float
    certified: int
    certified_accuracy: float
    ci_low: float
    ci_high: float
    lower_bound: bool
    out_of_reach: bool


@dataclass(frozen=True, eq=False)
class Curve:
    run: str
    cell: CellRecord | LogRecord
    plan: pa.Table  # example, label and input_digest (which a log lacks), sorted by example
    certificate: str
    norm: str
    alpha: float | None
    examples: Ints  # those that are finished, in order
    radii: Reals  # of each of them
    abstained: int | None  # None for adaptive votes, which do not tell
    bound: str | None = None
    p_lower: Reals | None = None
    reach: float | None = None  # the largest radius that n could certify
    vacuous: str | None = None  # why the certificate gives radius 0 under this noise, if it does
    stopped_for: tuple[float, ...] | None = None  # the radii that sampling stopped early for

    @property
    def imported(self) -> bool:
        return isinstance(self.cell, LogRecord)

    @property
    def adaptive(self) -> bool:
        return self.stopped_for is not None

    @property
    def missing(self) -> int:
        return self.cell.examples - len(self.radii)

    @property
    def average_radius(self) -> float:
        """Over the planned examples, with 0 for each that is not certified."""
        return float(np.maximum(self.radii, 0).sum() / self.cell.examples)

    @cached_property
    def labels(self) -> dict[str, str]:
        return {
            "run": self.run,
            "dataset": self.cell.dataset or "",
            "model": self.cell.model,
            "noise": noise_name(self.cell),
            "certificate": self.certificate,
        }

    @property
    def counts_equal_radius(self) -> bool:
        """Published tables count `radius >= r`. raycert's own radii certify only what is under."""
        return isinstance(self.cell, LogRecord) and not self.cell.open_ball

    def holds(self, radius: float) -> Any:
        """Whether each finished example is certified at this radius."""
        return self.radii >= radius if self.counts_equal_radius else self.radii > radius

    def certified(self, grid: Sequence[float] | Reals) -> Ints:
        under = np.searchsorted(
            self._sorted, grid, side="left" if self.counts_equal_radius else "right"
        )
        return np.asarray(len(self.radii) - under)

    def entries(self, grid: Sequence[float]) -> list[Entry]:
        found = shares(self.certified(grid), len(self.radii), self.cell.examples)
        columns = (found[name].tolist() for name in Entry._fields[1:5])
        all_lower_bounds = isinstance(self.cell, LogRecord) and self.cell.lower_bounds
        lower_bound = (off_grid(grid, self.stopped_for) | all_lower_bounds).tolist()
        limit = np.inf if self.reach is None else self.reach
        out_of_reach = ((np.asarray(grid) >= limit) & (found["certified"] == 0)).tolist()
        return [Entry(*row) for row in zip(grid, *columns, lower_bound, out_of_reach, strict=True)]

    @cached_property
    def _sorted(self) -> Reals:
        return np.sort(self.radii)


def curves_of_cell(run: str, found: CellResults, plan: pa.Table) -> Iterator[Curve]:
    cell, scheme, certify = found.cell, found.scheme, found.certify
    established, correct = found.verdicts()
    for asked in certify.questions:
        yield Curve(
            run,
            cell,
            plan,
            asked.certificate,
            norm_name(asked.q),
            certify.alpha,
            examples=found.done,
            radii=np.where(correct, found.radii(asked), NOT_CORRECT),
            abstained=None if scheme.adaptive else int((~established).sum()),
            bound=certify.bound,
            p_lower=np.where(correct, found.evidence.p_lower, np.nan),
            reach=found.reach(asked),
            vacuous=found.why_vacuous(asked),
            stopped_for=found.stopped_for(asked),
        )


def curve_of_log(run: str, found: LogResults) -> Curve:
    established, correct = found.verdicts()
    return Curve(
        run,
        found.cell,
        found.rows.select(["example", "label"]),
        AS_LOGGED,
        found.cell.norm,
        found.cell.alpha,
        examples=found.done,
        radii=np.where(correct, found.rows["radius"].to_numpy(), NOT_CORRECT),
        abstained=int((~established).sum()),
    )


def varying(curves: Sequence[Curve]) -> list[str]:
    """The labels that tell these curves apart. A run is named only where nothing else would."""
    names = [name for name in curves[0].labels if len({c.labels[name] for c in curves}) > 1]
    models = {(curve.cell.model, curve.run) for curve in curves}
    if len(models) == len({model for model, _ in models}):
        return [name for name in names if name != "run"]
    return names


def name_of(curve: Curve, labels: Sequence[str]) -> str:
    return ", ".join(filter(None, (curve.labels[label] for label in labels)))

"""What an attack found, and whether alpha explains it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from raycert.maths import confidence
from raycert.report.notes import about_grids
from raycert.report.table import Row, Table, Value
from raycert.report.units import about_units
from raycert.report.wording import counted, percent, radius_name, some
from raycert.schemes import Ints
from raycert.store.manifest import CellRecord

FALSE_ALARM = 0.01  # the chance of failing a run whose certificates are all sound


def confirmation_error(alpha: float) -> float:
    """The chance that an example's true certificates are reported as broken, in any norm."""
    return alpha / 10


class Break(NamedTuple):
    example: int
    norm: str
    radius: float


@dataclass
class Findings:
    """One cell's. The counts are of examples, for each norm and each of its radii."""

    cell: CellRecord
    examples: int
    certified: dict[str, Ints]
    survived: dict[str, Ints]
    attacked: int = 0  # certificates: one for each example and norm that has a radius
    breaks: list[Break] = field(default_factory=list)

    @classmethod
    def blank(cls, cell: CellRecord, examples: int, grids: Mapping[str, Sequence[float]]) -> Self:
        certified, survived = (
            {norm: np.zeros(len(grid), np.int64) for norm, grid in grids.items()} for _ in range(2)
        )
        return cls(cell, examples, certified, survived)

    @property
    def broken(self) -> int:
        """Examples, since all the radii of one rest on the same bounds and fail together."""
        return len({found.example for found in self.breaks})

    @property
    def is_certain(self) -> bool:
        """Whether all votes were counted, for the certificates and the attack: no alpha applies."""
        return self.cell.sampling_scheme().is_certain

    def most_explained(self, alpha: float, cells: int) -> int:
        return 0 if self.is_certain else most_explained(self.examples, alpha, cells)


def most_explained(examples: int, alpha: float, cells: int) -> int:
    """The most broken examples of one cell that pass a one-sided binomial test.

    Every example is a trial, also one that got no certificate: alpha is a chance before the votes.
    Cells may share their noise, so the level is divided among them.
    """
    rates = confidence.lower(np.arange(examples + 1), examples, FALSE_ALARM / cells)
    return int((rates <= alpha + confirmation_error(alpha)).sum()) - 1


def refuted(all_findings: Sequence[Findings], alpha: float) -> list[Findings]:
    cells = len(all_findings)
    return [f for f in all_findings if f.broken > f.most_explained(alpha, cells)]


def table(
    all_findings: Sequence[Findings], norm: str, grid: Sequence[float], within_bounds: bool
) -> Table:
    rows = [
        Row(
            [found.cell.model, found.cell.noise_name, name],
            [Value(percent(Fraction(int(count), found.examples))) for count in counts[norm]],
        )
        for found in all_findings
        for name, counts in (("certified", found.certified), ("under attack", found.survived))
    ]
    first = all_findings[0]
    return Table(
        f"Accuracy (%) at each {norm} radius" + (" within bounds" if within_bounds else ""),
        f"{first.cell.dataset}, {first.examples:,} of {counted(first.cell.examples, 'example')}",
        ["model", "noise", "accuracy"],
        [radius_name(radius) for radius in grid],
        rows,
    )


def threats(
    all_findings: Sequence[Findings], grids: Mapping[str, Sequence[float]], within_bounds: bool
) -> Iterator[str]:
    """What the attack kept to, beyond the norm."""
    if within_bounds:
        yield "The attack stayed within the data's bounds."
    yield from about_grids(found.cell for found in all_findings)
    yield from about_units((found.cell for found in all_findings), grids)


def verdict(all_findings: Sequence[Findings], alpha: float) -> Iterator[str]:
    for found in all_findings:
        if found.breaks:
            most = found.most_explained(alpha, len(all_findings))
            allowed = (
                "exact certificates allow none"
                if found.is_certain
                else f"alpha explains up to {most}"
            )
            places = [f"example {b.example}, {b.norm} radius {b.radius:.4g}" for b in found.breaks]
            yield (
                f"{found.cell.title}: broke {found.broken} of {found.examples} examples, "
                f"where {allowed} ({some(places)})."
            )
    broken = sum(len(found.breaks) for found in all_findings)
    attacked = counted(sum(found.attacked for found in all_findings), "certificate")
    are_certain = all(found.is_certain for found in all_findings)
    allowance = "exact certificates allow" if are_certain else f"alpha={alpha:g} explains"
    if refuted(all_findings, alpha):
        yield (
            f"FAILED: broke {broken:,} of {attacked}, more than {allowance}. Do not "
            "rely on this table: derive it again with 'raycert certify', and attack that."
        )
    else:
        yield "The true robust accuracy lies between the best certificate's and that under attack."
        yield f"Broke {broken:,} of {attacked}, no more than {allowance}."

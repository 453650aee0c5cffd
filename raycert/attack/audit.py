"""Attacking one cell: do its certificates hold, and how much accuracy survives at each radius?"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from raycert.attack.adversary import UNBOUNDED, Adversary
from raycert.attack.findings import Break, Findings, confirmation_error
from raycert.attack.targets import Subject, Target
from raycert.errors import InputError
from raycert.maths.measures import Split
from raycert.maths.norms import parse_norm
from raycert.progress import Ticker
from raycert.sampling.torch_state import seeded
from raycert.sampling.worker import Worker
from raycert.work import CellError

TYPICAL_DRAWS = 2000  # spent on confirmations, for one example in one norm
FARTHEST = 1e15  # stands in for a larger stored radius, at which float32 would overflow


@dataclass(frozen=True)
class Audit:
    grids: Mapping[str, Sequence[float]]  # the radii to report, by norm
    alpha: float
    steps: int
    seed: int
    device: torch.device
    within_bounds: bool = False

    def run(self, target: Target, ticker: Ticker) -> Findings:
        findings = Findings.blank(target.record, len(target.chosen), self.grids)
        ticker.tell(f"Attacking {target.record.title} ({self.device})")
        try:
            with seeded(self.seed, self.device), ticker.running():
                adversary = self._adversary(target)
                for done, subject in enumerate(target.subjects(), 1):
                    self._attack(adversary, subject, findings)
                    told = f"{done}/{findings.examples} examples, {findings.broken} broken"
                    ticker.update(done / findings.examples, told)
            if adversary.is_blind:
                raise InputError(
                    "every gradient was zero, so the attack proves nothing: it cannot see through "
                    "rounding, thresholds or a constant model"
                )
        except (InputError, CellError) as error:
            raise InputError(f"{target.record.title}: {error}") from error
        return findings

    def _adversary(self, target: Target) -> Adversary:
        cell = target.cell
        sampler = Worker(self.device.type, None).sampler(cell)
        error = confirmation_error(self.alpha) / len(self.grids)
        generator = torch.Generator().manual_seed(self.seed)
        draws = TYPICAL_DRAWS * len(target.chosen) * len(self.grids)
        # Splitting noise is not defined outside the bounds.
        is_bounded = self.within_bounds or isinstance(cell.measure, Split)
        bounds = cell.dataset.bounds if is_bounded else UNBOUNDED
        return Adversary(
            sampler, cell.measure, self.steps, error, generator, draws, bounds, cell.sampling.seed
        )

    def _attack(self, adversary: Adversary, subject: Subject, findings: Findings) -> None:
        if subject.example is None:
            return
        x, label = torch.from_numpy(subject.example.x).to(self.device), subject.example.label
        for norm, grid in self.grids.items():
            q, claim = parse_norm(norm), subject.claims.get(norm)
            # The first radius of the grid at which the label falls lies from `low` to `high`.
            low, high = 0, len(grid)
            if claim:
                findings.attacked += 1
                radius = min(claim.radius, FARTHEST)
                holds = adversary.overturn(x, claim.prediction, radius, q) is None
                if not holds:
                    findings.breaks.append(Break(subject.index, norm, claim.radius))
                if claim.prediction == label:
                    certified = bisect_left(grid, claim.radius)
                    findings.certified[norm][:certified] += 1
                    low, high = (certified, high) if holds else (0, certified)
            findings.survived[norm][: _survived(adversary, x, label, q, grid, low, high)] += 1


def _survived(
    adversary: Adversary,
    x: Tensor,
    label: int,
    q: float,
    grid: Sequence[float],
    low: int,
    high: int,
) -> int:
    """How many radii the label survives. A change at one radius is a change at all larger ones."""
    if low == 0 < high and adversary.confirms(x, label):
        return 0
    return bisect_left(
        grid, True, low, high, key=lambda eps: adversary.overturn(x, label, eps, q) is not None
    )

"""What the figures and tables show, computed from stored runs with raycert's public functions."""

import math
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

import raycert

Floats = NDArray[np.float64]

CLOSED_FORMS = {
    "tv": "TV (the paper)",
    "kl": "KL",
    "renyi": "best Rényi",
    "hockey_stick": "hockey-stick",
    "neyman_pearson": "Neyman-Pearson",
}
DUAL_STEPS = (1, 3, 10, 100)
ROUNDS = 15
TITLES = {"fashion_mnist": "Fashion-MNIST", "mnist": "MNIST", "cifar10": "CIFAR-10"}


@dataclass(frozen=True)
class Votes:
    """One cell, as far as its l2 certificates need it."""

    dataset: str
    measure: str
    scale: float
    std: float
    d: int
    p_lower: Floats  # of each example's label; 0 where that is not the prediction
    algorithm1_excess: float  # the most that Algorithm 1 adds to the accuracy at a sweep's radius
    seconds: float
    device: str

    def radii(self, certificate: str = "tv", q: float = 2) -> Floats:
        return self.apply(partial(raycert.certified_radius, certificate=certificate), q)

    def apply(self, theorem: Callable[..., Floats], q: float = 2) -> Floats:
        return theorem(self.measure, scale=self.scale, d=self.d, q=q, p_lower=self.p_lower)


class Level(NamedTuple):
    """A Gaussian cell, and the uniform cells that are set against it."""

    gaussian: Votes
    same_radius: list[Votes]
    same_deviation: list[Votes]


class Method(NamedTuple):
    name: str
    radii: Floats
    seconds: float  # of CPU time, for all the examples
    steps: int  # 0 for a closed form


def cells_of(run: raycert.Run) -> list[Votes]:
    cells = []
    for cell in run.cells.filter(pc.field("current")).to_pylist():
        own = pc.field("cell_id") == cell["cell_id"]
        asked = own & (pc.field("certificate") == "tv") & (pc.field("norm") == "l2")
        rows, table = run.certificates.filter(asked), run.accuracy.filter(asked)
        excess = pc.subtract(table["algorithm1_estimate"], table["certified_accuracy"])
        votes = run.votes.filter(own)
        names = (title for name, title in TITLES.items() if cell["dataset"].startswith(name))
        cells.append(
            Votes(
                next(names, cell["dataset"]),
                *(cell[key] for key in ("measure", "scale", "std", "dim")),
                p_lower=pc.if_else(rows["correct"], rows["p_lower"], 0.0).to_numpy(),
                algorithm1_excess=pc.max(excess).as_py(),
                seconds=pc.sum(votes["seconds"]).as_py(),
                device=votes["device"][0].as_py(),
            )  # type: ignore[misc]
        )
    return cells


def accuracy(radii: Floats, eps: ArrayLike) -> Floats:
    """Certified accuracy at each eps, in percent."""
    return np.asarray(100 * np.greater.outer(radii, eps).mean(axis=0))


def levels(cells: list[Votes]) -> Iterator[Level]:
    for gaussian in (cell for cell in cells if cell.measure == "gaussian"):
        others = [c for c in cells if c.dataset == gaussian.dataset and c.measure != "gaussian"]
        yield Level(
            gaussian,
            [cell for cell in others if math.isclose(cell.scale, gaussian.scale)],
            [cell for cell in others if math.isclose(cell.std, gaussian.scale)],
        )


def times_earlier(cell: Votes, gaussian: Votes) -> float:
    """The ratio of their cut-offs: the largest l2 radius that TV certifies for any example."""
    return float(gaussian.radii().max() / cell.radii().max())


def compare_methods(cell: Votes) -> list[Method]:
    """Each way to turn the same bounds into radii."""
    calls = [(name, partial(cell.radii, key), 0) for key, name in CLOSED_FORMS.items()]
    for steps in DUAL_STEPS:
        dual = partial(raycert.divergence_dual_radius, steps=steps)
        calls.append(
            (f"KL dual, {steps} step{'s' * (steps > 1)}", partial(cell.apply, dual), steps)
        )
    # The methods take turns, so that a busy spell of the machine slows them all alike.
    rounds = [[_seconds(radii) for _, radii, _ in calls] for _ in range(ROUNDS)]
    return [
        Method(name, radii(), min(times), steps)
        for (name, radii, steps), times in zip(calls, zip(*rounds, strict=True), strict=True)
    ]


def _seconds(call: Callable[[], Floats]) -> float:
    return min(timeit.repeat(call, timer=time.process_time, repeat=2, number=1))

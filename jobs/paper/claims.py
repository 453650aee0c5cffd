"""The numbers behind each of the paper's claims, as Markdown tables."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import optimize, stats

import raycert
from jobs.paper.measurements import Method, Votes, accuracy, levels, times_earlier

SHAPES = {"uniform_l2": "ball", "uniform_linf": "cube"}


def tables(figure3: list[Votes], balls: list[Votes], compared: Votes, methods: list[Method]) -> str:
    parts = _cut_offs(figure3), _balls(balls), _methods(compared, methods), _against_kl(compared)
    return "\n\n".join([*parts, _algorithm1(figure3 + balls)]) + "\n"


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    return "\n".join([title, "", *lines])


def _cut_offs(cells: list[Votes]) -> str:
    def entry(cell: Votes, gaussian: Votes) -> str:
        ratio = "" if cell is gaussian else f" ({times_earlier(cell, gaussian):.1f}x)"
        return f"{accuracy(cell.radii(), 0):.1f}%, {cell.radii().max():.3g}{ratio}"

    found = list(levels(cells))
    uniform = [f"{SHAPES[cell.measure]}, r = sigma" for cell in found[0].same_radius]
    uniform += [f"{SHAPES[cell.measure]}, std = sigma" for cell in found[0].same_deviation]
    return _table(
        "Accuracy at radius 0, and the l2 cut-off of TV (times earlier than the Gaussian's):",
        ["data", "sigma", "Gaussian", *uniform],
        (
            [gaussian.dataset, f"{gaussian.scale:g}"]
            + [entry(cell, gaussian) for cell in (gaussian, *same_radius, *same_deviation)]
            for gaussian, same_radius, same_deviation in found
        ),
    )


def _balls(cells: list[Votes]) -> str:
    return _table(
        f"The l2 ball on {cells[0].dataset}:",
        ["r", "accuracy at radius 0", "cut-off of TV", "cut-off of KL"],
        (
            [f"{cell.scale:.3g}", f"{accuracy(cell.radii(), 0):.1f}%"]
            + [f"{cell.radii(certificate).max():.3g}" for certificate in ("tv", "kl")]
            for cell in cells
        ),
    )


def _methods(cell: Votes, methods: list[Method]) -> str:
    grid = cell.scale * np.array([0.5, 1, 1.5, 2])
    return _table(
        f"Certified accuracy (%) on {cell.dataset} at sigma = {cell.scale:g}, and the CPU time for "
        f"{len(cell.p_lower)} radii. Their votes took {cell.seconds:.3g} s ({cell.device}):",
        ["method", *(f"{eps:g}" for eps in grid), "mean radius", "ms", "against TV"],
        (
            [
                name,
                *(f"{value:.1f}" for value in accuracy(radii, grid)),
                f"{radii.mean():.3f}",
                f"{1000 * seconds:.2f}",
                f"{seconds / methods[0].seconds:.1f}x",
            ]
            for name, radii, seconds, _ in methods
        ),
    )


def _against_kl(cell: Votes) -> str:
    def lead(p: float) -> float:
        tv, kl = (
            raycert.certified_radius("gaussian", scale=1, d=1, q=2, p_lower=p, certificate=name)
            for name in ("tv", "kl")
        )
        return float(tv - kl)

    leads = (cell.radii("tv") - cell.radii("kl"))[cell.p_lower > 0]
    return (
        f"TV's radius is above KL's for pA under {optimize.brentq(lead, 0.6, 0.99):.4f}: "
        f"on {(leads > 0).sum()} of the {len(leads)} certified examples."
    )


def _algorithm1(cells: list[Votes]) -> str:
    excess = 100 * max(cell.algorithm1_excess for cell in cells)
    n, p = 1000, 0.9
    return (
        f"At the sweeps' radii, Algorithm 1 is up to {excess:.1f} points above the certified "
        f"accuracy. At pA = {p} and n = {n}, it overstates the radius "
        f"{stats.binom.sf(n * p, n, p):.0%} of the time."
    )

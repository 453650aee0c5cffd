"""Recompute the last column of each table in reference/, from the columns before it.

`make references` runs this, and `git diff` then shows what moved. To add a case, add its row with
any last value. Nothing here comes from raycert: the overlaps are those of docs/guarantee.md, each
radius is found by bisection, and the cube's worst shift by direct search.
"""

import csv
from pathlib import Path

import mpmath as mp

FOLDER = Path(__file__).parent / "reference"
WORKING_DIGITS = 50
WRITTEN_DIGITS = 30


def longest(s, d, q):
    """The largest l_s length of a vector whose l_q length is 1."""
    return mp.mpf(d) ** max(0, 1 / mp.mpf(s) - 1 / q)


def total_variation(measure, d, q, eps):
    """Between noise of scale 1 and its worst shift of l_q length `eps`."""
    if measure == "gaussian":
        return mp.erf(longest(2, d, q) * eps / mp.sqrt(8))
    if measure == "uniform_l2":
        half_shift = min(1, longest(2, d, q) * eps / 2)
        return mp.betainc(0.5, mp.mpf(d + 1) / 2, 0, half_shift**2, regularized=True)
    if measure == "uniform_linf":
        return 1 - least_cube_overlap(d, q, eps / 2)
    require_laplace_on_an_axis(measure, d, q)
    return 1 - mp.exp(-eps / 2)


def radius(certificate, measure, d, q, p):
    """For noise of scale 1, where the top class has probability `p` and one rival has the rest."""
    if p <= 0.5:
        return mp.mpf(0)
    if measure == "uniform_linf":
        return 2 * shortest_cube_shift(d, q, overlap=1.5 - p)
    # Under uniform noise, the top class can lose all of the total variation.
    if certificate == "tv" or measure == "uniform_l2":
        return solve(lambda eps: total_variation(measure, d, q, eps), p - 0.5)
    # The worst classifier is a half-space, and the radius is the distance to its edge.
    if p == 1:
        return mp.inf
    if measure == "gaussian":
        return solve(mp.ncdf, p) / longest(2, d, q)
    require_laplace_on_an_axis(measure, d, q)
    return solve(lambda edge: 1 - mp.exp(-edge) / 2, p)


def require_laplace_on_an_axis(measure, d, q):
    if measure != "laplace" or 1 not in (d, q):
        raise ValueError(f"no exact value is known for {measure} at d = {d} and q = {q}")


def least_cube_overlap(d, q, length):
    """Of a unit cube with a copy that is shifted by this l_q length."""
    if length >= 1:
        return mp.mpf(0)
    if q == mp.inf:
        return (1 - length) ** d

    def overlap(first, other):
        return (1 - length * first ** (1 / q)) * (1 - length * other ** (1 / q)) ** (d - 1)

    return least_over_shares(overlap, d)


def shortest_cube_shift(d, q, overlap):
    """The least l_q length of a shift that leaves this overlap of a unit cube."""
    if q == mp.inf:
        return 1 - mp.root(overlap, d)

    def shift(share):
        return -mp.expm1(share * mp.log(overlap))

    def length(first, other):
        return (shift(first) ** q + (d - 1) * shift(other) ** q) ** (1 / q)

    return least_over_shares(length, d)


def least_over_shares(cost, d):
    """The least `cost(first, other)`, where one coordinate and d - 1 equal ones share a total of 1.

    docs/guarantee.md proves that the worst shift has this form.
    """

    def cost_at(log_ratio):
        ratio = mp.exp(-log_ratio)
        first = 1 / (1 + (d - 1) * ratio)
        return cost(first, first * ratio)

    # From equal shares to a spike that is all but alone. There can be two local minima.
    grid = [mp.mpf(0), *(mp.mpf(1.25) ** power for power in range(-15, 25))]
    costs = [cost_at(point) for point in grid]
    least = min(costs)
    for index in range(1, len(grid) - 1):
        if costs[index - 1] > costs[index] <= costs[index + 1]:
            least = min(least, minimum(cost_at, grid[index - 1], grid[index + 1]))
    return least


def minimum(function, low, high):
    """By ternary search. A minimum is flat, so half the digits of its place give all of its own."""
    while high - low > mp.sqrt(mp.eps):
        third = (high - low) / 3
        if function(low + third) < function(high - third):
            high -= third
        else:
            low += third
    return function(low)


def solve(rising, target):
    """The positive x at which `rising(x)` reaches `target`."""
    low, high = mp.mpf(0), mp.mpf(2) ** -40
    while rising(high) < target:
        low, high = high, 2 * high
    for _ in range(mp.mp.prec):
        middle = (low + high) / 2
        if rising(middle) < target:
            low = middle
        else:
            high = middle
    return high


@mp.workdps(WORKING_DIGITS)
def recomputed(row):
    """The row with a fresh last column. Its inputs are the doubles that `float` reads."""
    scale, q = mp.mpf(float(row["scale"])), mp.mpf(float(row["q"]))
    setting = row["measure"], int(row["d"]), q
    if "tv" in row:
        column, value = "tv", total_variation(*setting, float(row["eps"]) / scale)
    else:
        p = mp.mpf(float(row["p_lower"]))
        column, value = "radius", scale * radius(row["certificate"], *setting, p)
    return row | {column: "inf" if value == mp.inf else mp.nstr(value, WRITTEN_DIGITS)}


def main():
    for path in sorted(FOLDER.glob("*.csv")):
        with path.open(newline="") as file:
            old = list(csv.DictReader(file))
        new = [recomputed(row) for row in old]
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, new[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(new)
        changed = sum(before != after for before, after in zip(old, new, strict=True))
        print(f"{path.name}: {changed} of {len(new)} rows changed")


if __name__ == "__main__":
    main()

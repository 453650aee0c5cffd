"""`levels: 255` against ordinary noise on ResNet-20: the table, and the time of a pass.

The two take turns, so both meet the same machine. Times on a CPU are the process's CPU time.
"""

import argparse
import sys
import tempfile
import time

import numpy as np
import torch
from scipy import stats

import raycert
from raycert.maths.measures import Gaussian
from raycert.sampling.sampler import Sampler
from tests.benchmarks.speed import NOISE, SIGMA, raycert_rate, resnet20
from tests.support import SHARED_DATA

RADII = (0, 0.1, 0.2, 0.3, 0.4)
MOST_SLOWDOWN = 1.03
FALSE_ALARM = 0.01


def slowdown(rounds):
    """The median, over the rounds, of a pass's time with `levels` over its time without."""
    on_gpu = torch.cuda.is_available()
    draws, clock = (2**16, time.perf_counter) if on_gpu else (512, time.process_time)
    model, x = resnet20()
    sampler = Sampler(model, x.shape, device="cuda" if on_gpu else "cpu")
    sampler.tune(x.to(sampler.device), NOISE, 2000 * draws)
    measures = NOISE, Gaussian(SIGMA, levels=255)
    _warm_up, *rates = (
        [raycert_rate(sampler, x, draws, clock, measure) for measure in measures]
        for _ in range(1 + rounds)
    )
    plain, exact = np.transpose(rates)
    low, median, high = np.quantile(plain / exact, [0.25, 0.5, 0.75])
    print(f"{sampler.device_name}, {sampler.engine.name}: {np.median(plain):,.0f} passes a second")
    print(f"With levels, a pass takes {median:.3f} times as long (quartiles {low:.3f}, {high:.3f})")
    return median


def both_cells(examples, n, seed):
    """The votes and certificates of two cells, which draw independent noise."""
    noise = {"measure": "gaussian", "sigma": SIGMA}
    weights = SHARED_DATA / "models/resnet20_noise_0.25.pth.tar"
    with tempfile.TemporaryDirectory() as folder:
        sweep = raycert.Sweep(
            output=f"{folder}/run",
            dataset={"path": SHARED_DATA / "cifar10_test_first1000.npz", "limit": examples},
            models={"net": {"build": "cifar_resnet20", "weights": weights, "normalize": "cifar10"}},
            noise=[noise, noise | {"levels": 255}],
            sampling={"n0": n // 10, "n": n, "seed": seed},
            certify={"certificates": "neyman_pearson", "radii": {"l2": RADII}},
        )
        run = raycert.submit(sweep, inline=True)
        cells = run.cells.select(["cell_id", "levels"]).to_pandas()
        votes, rows = run.votes.to_pandas().merge(cells), run.certificates.to_pandas()
    return votes[votes.n == n].sort_values("example"), rows.sort_values("example")


def table_p_values(rows):
    """Of McNemar's test at each radius."""
    radii = rows.radius.where(rows.correct, 0).to_numpy()
    p_values = []
    print("\n| l2 radius | ordinary | levels: 255 | p |\n| --- | --- | --- | --- |")
    for radius in RADII:
        plain, exact = radii[rows.levels.isna()] > radius, radii[rows.levels.notna()] > radius
        gained, differing = int((exact & ~plain).sum()), int((exact != plain).sum())
        p_values.append(stats.binomtest(gained, differing).pvalue if differing else 1)
        print(f"| {radius} | {plain.mean():.1%} | {exact.mean():.1%} | {p_values[-1]:.2g} |")
    return p_values


def votes_p_value(votes, n):
    """Of the Mantel-Haenszel test on the label's votes, which shows a smaller bias than a table."""
    columns = zip(votes.classes, votes.counts, votes.label, strict=True)
    right = np.array([counts[classes == label].sum() for classes, counts, label in columns])
    plain, exact = right[votes.levels.isna()], right[votes.levels.notna()]
    both = plain + exact
    # Without a bias, an example's right votes fall on the two cells hypergeometrically.
    deviation = np.sqrt((both * (2 * n - both) / (2 * n - 1)).sum())
    gain, draws = (exact - plain).sum(), n * len(both)
    p_value = 2 * stats.norm.sf(abs(gain) / deviation)
    print(
        f"\nWith levels, the label's share of {draws:,} votes changes by {gain / draws:+.3%} "
        f"(standard error {deviation / draws:.3%}, p = {p_value:.2g})"
    )
    return p_value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--examples", type=int, default=200)
    parser.add_argument("--n", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    is_slow = slowdown(flags.rounds) > MOST_SLOWDOWN
    if not SHARED_DATA.is_dir():
        print("No table: the trained ResNet-20 and its images are absent.")
        return is_slow
    votes, rows = both_cells(flags.examples, flags.n, flags.seed)
    p_values = [*table_p_values(rows), votes_p_value(votes, flags.n)]
    return min(p_values) < FALSE_ALARM / len(p_values) or is_slow


if __name__ == "__main__":
    sys.exit(int(main()))

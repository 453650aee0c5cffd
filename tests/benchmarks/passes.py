"""Forward passes that the adaptive scheme saves, the accuracy that it loses, and its error rate.

Votes are simulated from the vote shares in Cohen et al.'s published logs, and both schemes read
the same votes. No model runs, so the figures are the same on any machine.
"""

import argparse
import csv

import numpy as np
from scipy import special

from raycert.maths.certificates import radius
from raycert.maths.confidence import fixed_bounds
from raycert.maths.measures import Gaussian
from raycert.maths.stopping import Question
from tests.maths.simulation import draw_votes, run_adaptive
from tests.support import SHARED_DATA

ALPHA = 0.001
SIGMAS = (0.25, 0.5, 1.0)
LARGEST_RADIUS = {"cifar10": 1.5, "imagenet": 3.0}
# Each question's certificate, and its radii given the dataset's largest and sigma.
QUESTIONS = {
    "Neyman-Pearson table": ("neyman_pearson", lambda top, sigma: np.linspace(0, top, 7)),
    "TV table": ("tv", lambda top, sigma: np.linspace(0, top, 7)),
    "one radius, eps = sigma": ("neyman_pearson", lambda top, sigma: [sigma]),
    "fine grid, by 0.05": ("neyman_pearson", lambda top, sigma: np.arange(0, top + 0.01, 0.05)),
}


def label_shares(rng, dataset, sigma, repeats):
    """Return the label's vote share per input. A misclassified label gets all remaining votes."""
    with (SHARED_DATA / "cohen-logs" / f"{dataset}_sigma_{sigma:.2f}.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t")) * repeats
    predicted = special.ndtr([float(row["radius"]) / sigma for row in rows])
    shares = np.where([row["correct"] == "1" for row in rows], predicted, 1 - predicted)
    abstained = [row["predict"] == "-1" for row in rows]
    return np.where(abstained, rng.uniform(0.3, 0.5, len(rows)), shares)


def compare(top, rival, sigma, question, n):
    """Return the adaptive scheme's draws per input, and the points it loses at each radius."""
    settings = {"n": n, "alpha": ALPHA, "bound": "one_class"}
    measure = Gaussian(sigma)
    end = run_adaptive(top, rival, **settings, measure=measure, d=1, questions=[question])

    def accuracy(*bounds):
        radii = radius(question.certificate, measure, 1, 2, *bounds)
        return np.array([100 * np.mean(radii > eps) for eps in question.radii])

    fixed = accuracy(*fixed_bounds(top[-1], rival[-1], **settings))
    return end.draws, fixed - accuracy(end.p_lower, end.p_upper)


def print_savings(rng, n, repeats):
    print(f"n = {n}, alpha = {ALPHA}, each input simulated {repeats} times")
    print("| dataset | question | fewer passes | worst entry loses | mean entry loses |")
    print("| --- | --- | --- | --- | --- |")
    for dataset, largest in LARGEST_RADIUS.items():
        shares = {sigma: label_shares(rng, dataset, sigma, repeats) for sigma in SIGMAS}
        votes = {s: draw_votes(rng, np.stack([p, 1 - p], axis=1), n) for s, p in shares.items()}
        for name, (certificate, radii) in QUESTIONS.items():
            results = [
                compare(*votes[s], s, Question(certificate, 2, tuple(radii(largest, s))), n)
                for s in SIGMAS
            ]
            draws, lost = (np.concatenate(parts) for parts in zip(*results, strict=True))
            figures = f"{n / draws.mean():.1f}x | {lost.max():.2f} | {lost.mean():.2f}"
            print(f"| {dataset} | {name} | {figures} |", flush=True)


def print_false_certificates(rng, n, trials, alpha=0.1):
    print(f"\nFalse certificates at alpha = {alpha}, true radius just under eps, {trials} trials")
    print("| bound | vote shares | rate |\n| --- | --- | --- |")
    for bound, shares in [
        ("one_class", (0.5, 0.5)),
        ("one_class", (0.84, 0.16)),
        ("one_class", (0.9987, 0.0013)),
        ("two_class", (0.84, 0.16)),
        ("two_class", (0.6, 0.2, 0.2)),
    ]:
        eps = (special.ndtri(shares[0]) - special.ndtri(shares[1])) / 2 + 1e-9
        end = run_adaptive(
            *draw_votes(rng, np.tile(shares, (trials, 1)), n),
            **{"n": n, "alpha": alpha, "bound": bound, "measure": Gaussian(1), "d": 1},
            questions=[Question("neyman_pearson", 2, (eps,))],
        )
        radii = radius("neyman_pearson", Gaussian(1), 1, 2, end.p_lower, end.p_upper)
        print(f"| {bound} | {shares} | {np.mean(radii > eps):.3f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=100_000, help="the cap on draws per input")
    parser.add_argument("--repeats", type=int, default=200, help="simulations of each input")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    if (SHARED_DATA / "cohen-logs").is_dir():
        print_savings(rng, arguments.n, arguments.repeats)
    else:
        print("Passes saved: skipped, as it needs the published logs. Set RAYCERT_TEST_DATA.")
    print_false_certificates(rng, arguments.n, trials=100 * arguments.repeats)


if __name__ == "__main__":
    main()

"""Whole runs against linear classifiers, whose true radius is known in every norm."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from raycert.maths import stopping
from raycert.maths.certificates import CERTIFICATES
from raycert.maths.exact_noise import SHAPES
from raycert.maths.measures import ADDITIVE_MEASURES
from raycert.schemes import fixed
from tests.projects import Project

pytestmark = pytest.mark.slow

ALPHA = 0.1  # large enough for false certificates to be seen
EXAMPLES = 400
DUALS = {"l1": math.inf, "l1.5": 3, "l2": 2, "l4": 4 / 3, "linf": 1}
# Certificates are tight along an axis for small q, and along the diagonal for large q.
NORMALS = {"axis": (1.0, 0.0, 0.0, 0.0), "diagonal": (0.5, 0.5, -0.5, 0.5)}
MOST_FALSE = stats.binom.isf(1e-4, EXAMPLES, ALPHA)


def false_certificates(folder, w, measures, scheme="fixed", bound="one_class", levels=None):
    """For each measure, the examples with any false claim, over all norms and certificates."""
    project = Project(folder, EXAMPLES, w)
    x = project.x * 0.4  # near enough for votes to be split
    if levels:
        x = np.rint(x * levels) / levels
    project.save_data(x, (x @ np.array(w) > 0).astype(int))
    run = project.submit(
        noise=[{"measure": name, "std": 0.4, "levels": levels} for name in measures],
        sampling={"scheme": scheme, "n": 400},
        certify={
            "alpha": ALPHA,
            "bound": bound,
            "certificates": list(CERTIFICATES),
            "radii": {norm: [0, 0.1, 0.2, 0.3] for norm in DUALS},
        },
    )
    rows = run.certificates.to_pandas()
    length = rows.norm.map({norm: np.linalg.norm(w, dual) for norm, dual in DUALS.items()})
    truth = np.abs(project.x.astype(float) @ w)[rows.example] / length
    rows["false"] = rows.prediction.notna() & (~rows.correct | (rows.radius > truth))
    assert (rows.radius > 0.3 * truth).groupby(rows.measure).sum().min() > 100
    return rows.groupby(["measure", "example"])["false"].any().groupby("measure").sum()


@pytest.mark.parametrize(
    ("normal", "scheme", "bound"),
    [  # each pair of choices meets once
        ("axis", "fixed", "one_class"),
        ("axis", "adaptive", "two_class"),
        ("diagonal", "fixed", "two_class"),
        ("diagonal", "adaptive", "one_class"),
    ],
)
def test_false_certificates_stay_within_alpha(tmp_path, normal, scheme, bound):
    false = false_certificates(tmp_path, NORMALS[normal], ADDITIVE_MEASURES, scheme, bound)
    assert len(false) == len(ADDITIVE_MEASURES)
    assert false.max() <= MOST_FALSE


def test_so_do_those_of_exact_noise(tmp_path):
    # On this fine a grid, the ties on the boundary move it by too little to matter.
    false = false_certificates(tmp_path, NORMALS["axis"], SHAPES, levels=512)
    assert (len(false), false.max() <= MOST_FALSE) == (len(SHAPES), True)


def test_no_split_radius_reaches_another_prediction_anywhere_on_a_small_grid(tmp_path):
    points = np.array(list(itertools.product(range(7), repeat=3)))
    project = Project(tmp_path, w=(1.0, -0.7, -0.2))
    project.save_data(points / 6, points[:, 0] // 4)
    run = project.submit(
        dataset={"bounds": [0, 1]},
        noise=[{"measure": "split", "std": [0.2, 0.3], "levels": 6}],
        certify={"radii": dict.fromkeys(DUALS, 0)},
    )
    for (_, norm), rows in run.certificates.to_pandas().groupby(["cell_id", "norm"]):
        predictions, radii = rows.sort_values("example")[["prediction", "radius"]].to_numpy().T
        distances = np.linalg.norm(points[:, None] - points, float(norm[1:]), axis=2) / 6
        nearest = np.where(predictions[:, None] != predictions, distances, np.inf).min(1)
        assert 0.999 < (radii / nearest).max() <= 1


@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
def test_raw_frequencies_in_place_of_bounds_fail_that_test(tmp_path, monkeypatch, scheme):
    def raw(top, rival, n, alpha, bound):
        return top / n, 1 - top / n

    monkeypatch.setattr(fixed, "fixed_bounds", raw)
    monkeypatch.setattr(stopping, "fixed_bounds", raw)
    false = false_certificates(tmp_path, NORMALS["axis"], ["gaussian", "uniform_linf"], scheme)
    assert false.min() > 2 * MOST_FALSE


def test_the_gaussian_radius_approaches_the_truth(tmp_path):
    project = Project(tmp_path, 8, NORMALS["diagonal"])
    truth = np.abs(project.x.astype(float) @ NORMALS["diagonal"])
    gaps = []
    for n in (1_000, 30_000, 1_000_000):
        run = project.submit(
            sampling={"n": n, "n0": 5000}, certify={"certificates": "neyman_pearson"}
        )
        gaps.append(truth - run.certificates["radius"].to_numpy())
    assert np.min(gaps) > 0
    assert gaps[0].mean() > 3 * gaps[1].mean() > 9 * gaps[2].mean()
    assert gaps[2].max() < 0.01

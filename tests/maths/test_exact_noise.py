"""Integer noise, against reference thresholds and against the distribution that they draw."""

import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest

from raycert.errors import InputError
from raycert.maths import exact_noise
from raycert.maths.certificates import CERTIFICATES, apply_theorem, is_tight, radius
from raycert.maths.measures import Gaussian, Laplace, measure_named
from tests.maths.oracles import reference_rows

DISTRIBUTIONS = {
    "gaussian": lambda x: (1 + mp.erf(x / mp.sqrt(2))) / 2,
    "laplace": lambda x: (1 + mp.sign(x) * (1 - mp.exp(-abs(x)))) / 2,
    "uniform_linf": lambda x: min(max((1 + x) / 2, 0), 1),
}


def test_gaussian_thresholds_are_the_reference():
    for row in reference_rows("exact_noise"):
        table = exact_noise.thresholds("gaussian", float(row["sigma"]), int(row["levels"]))
        assert len(table) == 2 * int(row["M"])
        assert table[int(row["k"]) + int(row["M"])] == int(row["threshold"]), row


@pytest.mark.parametrize("scale", [0.001, 0.1, 0.3, 0.5, 2])
def test_cube_thresholds_against_exact_fractions(scale):
    table = exact_noise.thresholds("uniform_linf", scale, 16).tolist()
    for k, found in enumerate(table, -len(table) // 2):
        share = (1 + Fraction(2 * k + 1, 32) / Fraction(scale)) / 2
        assert found == min(max(math.floor(share * 2**63), 0), 2**63 - 1)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize(("scale", "levels"), [(1e-9, 1), (0.3, 1), (0.25, 15), (0.03, 255)])
def test_drawn_integers_are_within_eta_of_the_ideal_ones(name, scale, levels):
    table = exact_noise.thresholds(name, scale, levels).tolist()
    cutoff, counts = len(table) // 2, np.diff(np.array([0, *table, 2**63], dtype=object))
    assert min(counts) >= 0
    with mp.workdps(60):
        edges = [mp.mpf(k - 0.5) / scale / levels for k in range(-cutoff, cutoff + 2)]
        ideal = np.diff([DISTRIBUTIONS[name](edge) for edge in edges])
        error = (sum(abs(ideal - counts / mp.mpf(2**63))) + 1 - sum(ideal)) / 2
        assert error <= measure_named(name, scale, levels=levels).sampler_error(1)
    assert exact_noise.sampler_error(name, scale, levels) == (2 * cutoff + 1) * 2**-63


def test_the_shared_table_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        exact_noise.thresholds("gaussian", 0.25, 15)[0] = 1


@pytest.mark.parametrize("d", [1, 3072, 10**9])
@pytest.mark.parametrize("p_upper", [None, 0.05, 0.9])
def test_a_theorem_sees_bounds_widened_by_twice_the_error(d, p_upper):
    seen = []
    measure, margin = Gaussian(0.5, levels=255), Fraction(2 * d * 2425, 2**63)
    apply_theorem(lambda *given: seen.extend(given[3:]) or given[3], measure, d, 2, 0.75, p_upper)
    p_a, p_b = (Fraction(each.item()) for each in seen)
    assert 0 <= Fraction(0.75) - margin - p_a < 1e-15
    assert 0 <= p_b - Fraction(min(p_upper or 1, 0.25)) - margin < 1e-15


@pytest.mark.parametrize("certificate", CERTIFICATES)
def test_the_grid_costs_every_certificate_a_little(certificate):
    p_lower = [0.5 + 1e-11, 0.99993]
    plain = radius(certificate, Gaussian(0.5), 150_528, 2, p_lower)
    exact = radius(certificate, Gaussian(0.5, levels=255), 150_528, 2, p_lower)
    assert exact[0] == 0 < plain[0]
    assert 0 < plain[1] - exact[1] < 1e-6
    assert not is_tight(certificate, Gaussian(0.5, levels=255), 150_528, 2)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_worst_classifier_of_a_coarse_sampler_stands_within_the_radius(name, monkeypatch):
    """With 2^12 outcomes in place of 2^63, the sampler's error is large enough to matter."""
    measure = measure_named(name, 4.0, levels=2)
    table = exact_noise.thresholds(name, 4.0, 2) >> 51
    masses = np.pad(np.diff([0, *table, 2**12]) / 2**12, 100)
    monkeypatch.setattr(exact_noise, "_OUTCOMES", 2**12)
    certified = 0
    for shift in range(1, 20):
        shifted = np.roll(masses, shift)
        order = np.argsort(np.arctan2(shifted, masses))
        here, there = (np.append(0, each[order].cumsum()) for each in (masses, shifted))
        p_a, p_b = here[:, None], 1 - here
        stands = (radius("neyman_pearson", measure, 1, 1, p_a, p_b) > shift / 2) & (p_a + p_b <= 1)
        assert (there[:, None] > 1 - there)[stands].all()
        certified += stands.sum()
    assert certified


@pytest.mark.parametrize(
    ("name", "scale", "levels", "cause"),
    [
        ("uniform_l2", 1, 255, "not independent"),
        ("uniform_l1", 1, 255, "not independent"),
        ("gaussian", 127, 255, "at most 27594.*'levels: 1'"),
        *(("laplace", 1, bad, "from 1 to 65535") for bad in (0, -1, 2.0, True, "255", 65_536)),
    ],
)
def test_refusals_name_their_cause(name, scale, levels, cause):
    with pytest.raises(InputError, match=cause):
        measure_named(name, scale, levels=levels)


def test_a_fine_grid_serves_small_noise():
    assert Laplace.from_std(0.01, 3, levels=65_535).options == {"levels": 65_535}

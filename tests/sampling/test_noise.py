"""Each sampler draws the distribution that its theorem assumes, from streams that never meet."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from raycert.maths.measures import ADDITIVE_MEASURES, Gaussian, UniformLinf
from raycert.maths.public import total_variation
from raycert.sampling.noise import VoteNoise, perturbation_of, perturbed
from raycert.work import Piece, block_rows
from tests.sampling.toys import on_each_device

pytestmark = on_each_device
each_measure = pytest.mark.parametrize("name", ADDITIVE_MEASURES)

SCALE = 0.7
# Every density is a function of one norm. Its order, and the law of norm / scale in d dimensions:
LAWS = {
    "gaussian": (2, stats.chi),
    "laplace": (1, stats.gamma),
    "uniform_l1": (1, stats.powerlaw),
    "uniform_l2": (2, stats.powerlaw),
    "uniform_linf": (math.inf, stats.powerlaw),
}


def blocks(measure, piece, d, device, seed=0):
    return torch.cat(list(VoteNoise(measure, d, seed, torch.device(device)).blocks(piece))).cpu()


def sample(name, rows, d, device):
    noise = blocks(ADDITIVE_MEASURES[name](SCALE), Piece(0, 1, 0, rows), d, device)
    assert (noise.dtype, noise.shape) == (torch.float32, (rows, d))
    return noise.double().numpy()


def norms(name, points):
    return np.linalg.norm(points, LAWS[name][0], axis=1) / SCALE


@each_measure
@pytest.mark.parametrize("d", [1, 2, 7, 300])
def test_moments_support_and_radial_law(name, d, device):
    noise = sample(name, 20_001 if d < 100 else 3000, d, device)
    std = ADDITIVE_MEASURES[name](SCALE).std(d)
    assert noise.std() == pytest.approx(std, rel=4.5 / math.sqrt(noise.size))
    assert np.abs(noise.mean(0)).max() < 4.5 * std / math.sqrt(len(noise))
    assert stats.kstest(norms(name, noise), LAWS[name][1](d).cdf).pvalue > 1e-4
    if ADDITIVE_MEASURES[name].uniform:
        assert norms(name, noise).max() <= 1 + 2**-23


@each_measure
def test_coordinates_and_draws_are_uncorrelated(name, device):
    noise = sample(name, 1024, 64, device)
    assert np.abs(np.corrcoef(noise.T) - np.eye(64)).max() < 5.5 / math.sqrt(1024)
    # The two values of a Box-Muller pair lie half a block apart.
    for halves in (noise.reshape(2, -1), noise.reshape(2, -1) ** 2):
        assert abs(np.corrcoef(halves)[0, 1]) < 4.5 / math.sqrt(noise.size / 2)


@each_measure
@pytest.mark.parametrize("d", [1, 3, 40])
def test_overlap_with_a_shift_is_the_theorems(name, d, device):
    q = LAWS[name][0]
    eps = SCALE * (1 / d if q == math.inf else 0.4 / math.sqrt(d))
    shift = np.full(d, eps) if q == math.inf else np.eye(d)[0] * eps
    noise = sample(name, 30_000, d, device)
    here, there = norms(name, noise), norms(name, noise - shift)
    # The total variation is the mean of max(0, 1 - the ratio of the densities).
    ratios = there <= 1 if ADDITIVE_MEASURES[name].uniform else np.exp((here**q - there**q) / q)
    theorem = total_variation(name, scale=SCALE, d=d, q=q, eps=eps)
    assert np.maximum(0, 1 - ratios).mean() == pytest.approx(theorem, abs=0.012)


@pytest.mark.parametrize(("name", "order"), [("uniform_l1", 1), ("uniform_l2", 2)])
def test_balls_keep_their_thin_shell_in_a_million_dimensions(name, order, device):
    class Constant:
        """A stream whose point, and so whose depth below the surface, is known."""

        sign = 0

        def normal(self, rows, d):
            return torch.linspace(1, 2, d, device=device).repeat(rows, 1)

        def exponential(self, rows, d):
            self.sign = 1 - self.sign
            return self.sign * self.normal(rows, d)

    d = 10**6
    point = np.linspace(1, 2, d + order)
    depth = 1 - np.linalg.norm(point[:d], order) / np.linalg.norm(point, order)
    noise = (
        perturbation_of(ADDITIVE_MEASURES[name](SCALE), d, device)
        .draw(Constant(), 1)
        .double()
        .cpu()
        .numpy()
    )
    assert 1 - norms(name, noise)[0] == pytest.approx(depth, rel=1e-3)
    depths = d * (1 - norms(name, sample(name, 6, d, device)))
    assert stats.kstest(depths, stats.expon.cdf).pvalue > 1e-4


def test_the_cubes_grid_is_symmetric(device):
    class Ends:
        def grid(self, rows, d):
            return torch.tensor([[0.0, 2**23 - 1, 2**23, 2**24 - 1]], device=device)

    [values] = perturbation_of(UniformLinf(1.0), 4, device).draw(Ends(), 1).tolist()
    assert values == [-1 + 2**-24, -(2**-24), 2**-24, 1 - 2**-24]


@pytest.mark.parametrize(("name", "law"), [("gaussian", stats.norm), ("laplace", stats.laplace)])
def test_tails_hold_their_share(name, law, device):
    noise = sample(name, 1024, 4096, device) / SCALE
    assert np.isfinite(noise).all()
    for side in (noise, -noise):
        count = int((side > law.isf(3e-5)).sum())
        assert stats.binomtest(count, noise.size, 3e-5).pvalue > 1e-4


@each_measure
def test_cutting_a_stage_into_pieces_changes_nothing(name, device):
    measure, d = ADDITIVE_MEASURES[name](SCALE), 5
    rows = block_rows(d)
    cuts = [Piece(3, 1, 0, rows), Piece(3, 1, rows, 3 * rows + 17)]
    whole = blocks(measure, Piece(3, 1, 0, 3 * rows + 17), d, device)
    noise = VoteNoise(measure, d, 0, torch.device(device))
    later, earlier = (torch.cat(list(noise.blocks(piece))).cpu() for piece in cuts[::-1])
    assert torch.equal(whole, torch.cat([earlier, later]))


def test_no_two_blocks_share_values(device):
    rows, far = block_rows(4), 2**32
    drawn = [
        blocks(Gaussian(sigma), Piece(example, stage, start, start + rows), 4, device, seed) / sigma
        for sigma in (1.0, 2.0)
        for seed in (0, 1, far)
        for example in (0, 1, far)
        for stage in (0, 1, 2)
        for start in (0, rows, 2**29 * rows)
    ]
    drawn += [perturbed(torch.zeros(rows, 4, device=device), Gaussian(1.0), 0).cpu()]
    pairs = torch.cat(drawn).numpy().view(np.uint64)
    assert len(np.unique(pairs)) == pairs.size


def test_a_piece_must_start_on_a_block(device):
    with pytest.raises(ValueError, match="does not start on a block"):
        blocks(Gaussian(1.0), Piece(0, 0, 5, 10), 4, device)


def test_draw_repeats_for_a_number_and_advances_a_generator(device):
    def noise(seed):
        return perturbed(torch.zeros(5, 3, 2, device=device), Gaussian(1.0), seed)

    assert (noise(1).shape, noise(1).device.type) == ((5, 3, 2), device)
    assert torch.equal(noise(1), noise(1))
    assert not torch.equal(noise(1), noise(2))
    generator = torch.Generator().manual_seed(4)
    first = noise(generator)
    assert not torch.equal(first, noise(generator))
    assert torch.equal(first, noise(generator.manual_seed(4)))

"""Exact noise: the integers that are drawn, and the floats that the model sees."""

import itertools
import math
from bisect import bisect_right

import numpy as np
import pytest
import torch
from scipy import stats

from raycert.errors import InputError
from raycert.maths import exact_noise
from raycert.maths.measures import Gaussian, Laplace, UniformLinf
from raycert.sampling import exact
from raycert.sampling.noise import VoteNoise, perturbation_of, perturbed
from raycert.sampling.words import WordStream
from raycert.work import Piece, block_rows
from tests.sampling.toys import on_each_device

CPU = torch.device("cpu")
EIGHT_BITS = Gaussian(0.5, levels=255)
LAWS = {
    Gaussian(0.12, levels=255): stats.norm(0, 0.12 * 255),
    Gaussian(0.6, levels=1): stats.norm(0, 0.6),
    Laplace(0.05, levels=255): stats.laplace(0, 0.05 * 255),
    UniformLinf(0.43, levels=255): stats.uniform(-0.43 * 255, 0.86 * 255),
}
each_way = pytest.mark.parametrize("way", [exact.by_lookup, exact.by_search])


def drawn(measure, piece, d, device="cpu", seed=0):
    return torch.cat(list(VoteNoise(measure, d, seed, torch.device(device)).blocks(piece))).cpu()


@on_each_device
@pytest.mark.parametrize("measure", LAWS, ids=repr)
def test_the_integers_fit_the_rounded_law_far_into_the_tails(measure, device):
    noise = drawn(measure, Piece(0, 1, 0, 2048), 4096, device).numpy().ravel()
    assert (noise == np.rint(noise)).all()
    law = LAWS[measure]
    # The last bins hold about 20 values: a sixth of what one value of the top 16 bits stands for.
    last = math.floor(law.isf(20 / noise.size) + 0.5)
    seen = np.bincount(noise.clip(-last, last).astype(int) + last, minlength=2 * last + 1)
    expected = np.diff([0, *law.cdf(np.arange(-last, last) + 0.5), 1]) * noise.size
    assert stats.chisquare(seen, expected).pvalue > 1e-4
    for end in (0, -1):
        assert stats.binomtest(seen[end], noise.size, expected[end] / noise.size).pvalue > 1e-4


@each_way
@pytest.mark.parametrize("measure", LAWS, ids=repr)
def test_each_side_of_every_threshold_gives_its_integer(measure, way):
    table = exact_noise.thresholds(measure.name, measure.scale, measure.levels).tolist()
    tables = exact.tables_of(measure.name, measure.scale, measure.levels, CPU)
    us = [max(0, u) for t in [0, *table, 2**63 - 1] for u in (t - 1, t)]
    tops = np.array([u >> 47 for u in us] + [0] * 3, np.uint16)
    is_open = [bisect_right(table, u >> 47 << 47) != bisect_right(table, u | 2**47 - 1) for u in us]
    # The unused bits of each word are set, and must not count.
    lows = np.array([u | -(2**47) for u in itertools.compress(us, is_open)] + [0] * len(us))

    class Scripted:
        calls = iter([tops[: len(tops) // 4 * 4].view(np.int64), lows])

        def words(self, count):
            return torch.from_numpy(next(self.calls)[:count])

    expected = [bisect_right(table, u) - len(table) // 2 for u in us]
    assert way(Scripted(), tables, len(us)).tolist() == expected


@pytest.mark.parametrize("count", [1, 7, 100_003])
def test_the_ways_of_a_cpu_and_of_a_gpu_agree(count):
    tables = exact.tables_of("gaussian", 0.5, 255, CPU)
    streams = WordStream(5, CPU), WordStream(5, CPU)
    for _ in range(2):
        by_lookup = exact.by_lookup(streams[0], tables, count)
        assert torch.equal(by_lookup, exact.by_search(streams[1], tables, count))


@on_each_device
def test_a_seeds_integers_never_change(device):
    noise = drawn(EIGHT_BITS, Piece(3, 1, 0, 1500), 50, device, seed=7).long()
    assert (noise[0, :4].tolist(), noise.square().sum().item()) == (
        [140, -127, 232, 226],
        1216497022,
    )


@on_each_device
def test_blocks_are_independent_of_each_other_and_of_the_cut(device):
    rows = block_rows(8)
    whole = drawn(EIGHT_BITS, Piece(1, 1, 0, 2 * rows), 8, device)
    assert torch.equal(whole[rows:][:9], drawn(EIGHT_BITS, Piece(1, 1, rows, rows + 9), 8, device))
    others = [
        drawn(EIGHT_BITS, Piece(example, stage, 0, rows), 8, device, seed)
        for example, stage, seed in [(0, 1, 0), (1, 0, 0), (1, 1, 1)]
    ]
    blocks = torch.cat([whole, *others]).view(5, -1)
    assert (blocks.corrcoef() - torch.eye(5)).abs().max() < 4.5 / math.sqrt(8 * rows)


V = np.arange(256, dtype=np.float32)
SPELLINGS = {
    "divided": V / np.float32(255),
    "multiplied": V * np.float32(1 / 255),
    "in float64": (V.astype(float) / 255).astype(np.float32),
    "through [-1, 1]": ((V / np.float32(127.5) - 1) + 1) / 2,
    "seven decimals": (V.astype(float) / 255).round(7).astype(np.float32),
    "negative zero": np.where(V == 0, np.float32(-0.0), V / np.float32(255)),
}


@on_each_device
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_model_sees_the_nearest_float_to_the_sum_however_x_was_computed(spelling, device):
    perturbation = perturbation_of(EIGHT_BITS, 256, torch.device(device))
    perturbation.check(SPELLINGS[spelling])
    z = torch.arange(-1300.0, 1300, device=device)[:, None].expand(-1, 256)
    seen = perturbation.apply(torch.tensor(SPELLINGS[spelling], device=device), z)
    nearest = ((np.arange(-1300, 1300)[:, None] + np.arange(256)) / 255).astype(np.float32)
    assert seen.cpu().numpy().tobytes() == nearest.tobytes()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (0.5, r"0\.5 is not a whole multiple of 1/255: round"),
        (np.float16(77 / 255), "not a whole multiple"),
        (1e-5, "not a whole multiple"),
        (5000, "over 1,048,576 steps"),
    ],
)
def test_an_input_off_the_grid_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        perturbation_of(EIGHT_BITS, 2, CPU).check(np.array([1, value], np.float32))


@on_each_device
def test_other_inputs_are_rounded_and_gradients_pass(device):
    x = torch.tensor([[0.1, -0.3, 1.26]], device=device, requires_grad=True)
    measure = Gaussian(0.5, levels=4)
    rounded = perturbation_of(measure, 3, x.device).on_grid(x)
    assert rounded.tolist() == [[0, -0.25, 1.25]]
    noisy = perturbed(x.expand(5, 3), measure, 1)
    assert torch.equal(noisy, perturbed(rounded.expand(5, 3), measure, 1))
    assert torch.autograd.grad(noisy.sum(), x)[0].tolist() == [[5, 5, 5]]
    assert perturbation_of(Gaussian(0.5), 3, x.device).on_grid(x) is x

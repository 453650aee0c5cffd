"""Splitting noise, against the definition that `tests/maths` proves sound by enumeration."""

import numpy as np
import pytest
import torch
from scipy import stats

from raycert.errors import InputError
from raycert.maths import splitting
from raycert.maths.measures import Split
from raycert.sampling.noise import VoteNoise, perturbation_of, perturbed
from raycert.sampling.sampler import Sampler
from raycert.work import Piece, block_rows
from tests.sampling.toys import Function, on_each_device, reader, votes

pytestmark = on_each_device


def phases(measure, piece, d, device, seed=0):
    return torch.cat(list(VoteNoise(measure, d, seed, torch.device(device)).blocks(piece)))


@pytest.mark.parametrize(
    "measure",
    [Split(0.1), Split(1.5), Split(0.3, levels=1), Split(0.4, levels=7), Split(4.6, levels=65_535)],
    ids=repr,
)
def test_the_model_sees_what_the_definition_says(measure, device):
    levels, period = measure.levels, measure.period
    v = np.linspace(0, levels, 256).round().astype(int)
    x = torch.tensor(v / levels, dtype=torch.float32, device=device)
    offsets = phases(measure, Piece(0, 0, 0, 1), 256, device)[0].long().cpu().numpy()
    start = max(0, period // 1024 - 1) * 1024
    noise = phases(measure, Piece(0, 0, start, period), 256, device)
    seen = perturbation_of(measure, 256, x.device).apply(x, noise).cpu().numpy()
    expected = splitting.split(v, offsets, np.arange(start, period)[:, None], period, levels)
    assert seen.tobytes() == expected.astype(np.float32).tobytes()


def test_pieces_give_every_phase_once_with_offsets_that_only_the_seed_changes(device):
    measure, d = Split(3.5), 6
    rows, period = block_rows(d), measure.period
    cuts = [Piece(4, 0, 0, rows), Piece(4, 0, rows, period)]
    whole = torch.cat([phases(measure, piece, d, device) for piece in cuts]).cpu()
    assert torch.equal((whole % period).sort(0).values.T, torch.arange(period).expand(d, -1))
    assert torch.equal(whole, phases(measure, Piece(9, 2, 0, period), d, device).cpu())
    assert not torch.equal(whole, phases(measure, Piece(4, 0, 0, period), d, device, 1).cpu())
    assert whole[0].tolist() == [1283, 2305, 2669, 29, 2430, 2052]  # stored votes depend on these


def test_a_step_of_one_level_moves_at_most_one_vote(device):
    measure = Split(0.5)
    model = Function(lambda y: torch.sin(1e3 * y @ torch.ones(3, 1, device=device) * y))
    inputs = np.array([[100, 3, v] for v in range(256)]) / 255
    pieces = [Piece(example, 0, 0, measure.period) for example in range(256)]
    found = votes(Sampler(model, (3,), device=device).sample(reader(inputs), measure, 0, pieces, 0))
    counts = np.array([[found[piece].get(c, 0) for c in range(3)] for piece in pieces])
    assert set(np.abs(np.diff(counts, axis=0)).sum(1)) == {0, 2}


def test_equal_logits_vote_for_the_lower_class(device):
    model = Function(lambda y: torch.cat([y - 1, y, y], 1))
    piece = Piece(0, 0, 0, 441)
    sampled = Sampler(model, (1,), device=device).sample(reader([[0.2]]), Split(0.5), 0, [piece], 0)
    assert votes(sampled) == {piece: {1: 441}}


def test_training_gets_fresh_uniform_phases_and_gradients(device):
    measure = Split(0.02)
    perturbation = perturbation_of(measure, 2, torch.device(device))
    first, second = perturbation.draw(perturbation.stream("draw", 0), 20_001).long().cpu().T
    pairs = (first * measure.period + second).bincount(minlength=measure.period**2)
    assert stats.chisquare(pairs).pvalue > 1e-4
    x = torch.full((4, 2), 0.3, device=device, requires_grad=True)
    assert (torch.autograd.grad(perturbed(x, measure, 0).sum(), x)[0] == 1).all()


def test_values_beyond_0_and_1_are_refused_or_clamped(device):
    perturbation = perturbation_of(Split(1.0, levels=4), 3, torch.device(device))
    x = torch.tensor([-0.25, 0.3, 2.0], device=device)
    assert perturbation.on_grid(x).tolist() == [0, 0.25, 1]
    for outside in (-0.25, 1.25):
        with pytest.raises(InputError, match="needs values from 0 to 1"):
            perturbation.check(np.array([0, 1, outside], np.float32))

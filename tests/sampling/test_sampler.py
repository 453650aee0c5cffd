import threading
from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from raycert.maths.measures import Gaussian
from raycert.sampling.noise import VoteNoise
from raycert.sampling.sampler import Sampler
from raycert.sampling.voting import Referee
from raycert.work import CellError, Piece
from tests.sampling.toys import (
    Function,
    Residual,
    on_each_device,
    randomized,
    reader,
    sign,
    votes,
)

NOISE = Gaussian(1.0)
MASK = [0, 0, 1e9, 1e9]
INPUTS = np.random.default_rng(0).random((6, 4), np.float32)
PIECES = [Piece(index, stage, 0, n) for index in range(6) for stage, n in enumerate((17, 1100))]


def sample(model, pieces=PIECES, read=None, shape=(4,), **options):
    module = model if isinstance(model, nn.Module) else Function(model)
    return Sampler(module, shape, **options).sample(read or reader(INPUTS), NOISE, 0, pieces, 0)


def counted_by_hand(device, pieces=PIECES):
    """The votes of the model that names the largest coordinate."""
    expected = {}
    for piece in pieces:
        noise = torch.cat(list(VoteNoise(NOISE, 4, 0, torch.device(device)).blocks(piece)))
        expected[piece] = Counter((noise.cpu().numpy() + INPUTS[piece.example]).argmax(1).tolist())
    return expected


@on_each_device
@pytest.mark.parametrize("batch_size", [None, 7, 1024, 5000])
def test_every_draw_is_counted_once_at_any_batch_size(batch_size, device):
    sampled = sample(nn.Identity(), batch_size=batch_size, device=device)
    assert votes(sampled) == counted_by_hand(device)
    assert not sampled.failures
    assert all(t.classes == sorted(t.classes) and t.seconds > 0 for t in sampled.tallies)
    assert [t.input_digest for t in sampled.tallies] == [f"d{p.example}" for p in PIECES]


@on_each_device
def test_counts_carry_over_when_the_device_hands_them_in(device):
    pieces = [Piece(0, 1, 0, 70_001), Piece(1, 0, 0, 3), Piece(1, 1, 2048, 72_000)]
    sampled = sample(nn.Identity(), pieces, batch_size=999, device=device)
    assert votes(sampled) == counted_by_hand(device, pieces)


@on_each_device
def test_vote_shares_are_those_of_a_known_boundary(device):
    pieces = [Piece(index, 1, 0, 20_000) for index in range(3)]
    sampled = sample(sign, pieces, reader([[-1], [0.1], [2]]), (1,), device=device)
    for count, distance in zip(votes(sampled).values(), (-1, 0.1, 2), strict=True):
        assert stats.binomtest(count[1], 20_000, stats.norm.cdf(distance)).pvalue > 1e-4


def test_small_pieces_share_full_batches():
    sizes = []
    sampler = Sampler(Function(lambda x: sizes.append(len(x)) or x), (4,), batch_size=40)
    sampler.tune(torch.zeros(4), NOISE, 0)
    sizes.clear()
    sampler.sample(reader(INPUTS), NOISE, 0, [Piece(i, 0, 0, 16) for i in range(6)], 0)
    assert sizes == [40, 40, 16]


@on_each_device
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_one_non_finite_logit_fails_its_example_and_no_other(poison, device):
    noise = next(VoteNoise(NOISE, 4, 0, torch.device(device)).blocks(Piece(2, 1, 0, 1024)))
    rare = noise[900] + torch.from_numpy(INPUTS[2]).to(device)

    def model(x):
        x[:, 3] = x[:, 3].where((x != rare).any(1), poison)
        return x

    sampled = sample(model, device=device, batch_size=500)
    assert sampled.failures == {2: "the model gave non-finite logits on 1 of 1,100 draws"}
    assert votes(sampled) == counted_by_hand(device, [p for p in PIECES if p.example != 2])


@on_each_device
def test_unreadable_and_nan_inputs_are_named_failures(device):
    inputs = INPUTS.copy()
    inputs[4, 1] = np.nan
    sampled = sample(torch.nan_to_num, read=reader(inputs, unreadable={0}), device=device)
    assert sampled.failures == {0: "image 0 is corrupt", 4: "the input holds a NaN or an infinity"}
    assert votes(sampled) == counted_by_hand(device, [p for p in PIECES if p.example not in (0, 4)])
    nothing = sample(sign, read=reader(inputs, unreadable=range(6)), device=device)
    assert (nothing.tallies, len(nothing.failures)) == ([], 6)


def test_any_other_error_propagates():
    with pytest.raises(ZeroDivisionError):
        sample(lambda x: 1 / 0)
    with pytest.raises(IndexError):
        sample(sign, [Piece(99, 0, 0, 4)])


def test_one_output_is_refused_even_without_a_preflight():
    with pytest.raises(CellError, match="one output"):
        sample(nn.Linear(4, 1))


@on_each_device
@pytest.mark.parametrize("calls_before", [0, 9])
def test_running_out_of_memory_halves_the_batch_and_keeps_the_votes(calls_before, device):
    calls = []

    def model(x):
        calls.append(len(x))
        if len(calls) > calls_before and len(x) > 100:
            torch.empty(2**60, dtype=torch.uint8, device=device)
        return x

    sampler = Sampler(Function(model), (4,), device=device, batch_size=512)
    assert votes(sampler.sample(reader(INPUTS), NOISE, 0, PIECES, 0)) == counted_by_hand(device)
    assert sampler.engine.pace.batch_size == 64


def test_a_model_that_never_fits_raises():
    with pytest.raises(RuntimeError, match="allocate"):
        sample(lambda x: torch.empty(2**60, dtype=torch.uint8))


def test_the_next_input_is_read_while_this_one_is_sampled():
    d, second_is_read, waits = 2**16, threading.Event(), []
    read = reader(np.zeros((40, d)))

    def watched(index):
        waits.append(index)
        if index == 1:
            second_is_read.set()
        return read(index)

    sampler = Sampler(Function(sign), (d,), batch_size=2)
    sampler.tune(torch.zeros(d), NOISE, 0)
    seen = []

    def model(x):
        seen.append((second_is_read.wait(10), len(waits)))
        return sign(x)

    sampler.module.function = model
    sampler.sample(watched, NOISE, 0, [Piece(index, 0, 0, 2) for index in range(40)], 0)
    assert seen[0][0]
    assert seen[0][1] < 10


@pytest.mark.parametrize(
    "logits", [lambda x: 1 + 0.03 * x, lambda x: sign(x) @ torch.eye(2, 4) - torch.tensor(MASK)]
)
def test_rounding_that_varies_with_the_batch_decides_no_vote(logits):
    def model(x):
        return logits(x) + torch.tensor([5e-5, 0, 0, 0]) * (len(x) % 3 - 1)

    pieces = [Piece(0, 0, 0, 60_000)]
    first, second = (votes(sample(model, pieces, batch_size=size)) for size in (600, 500))
    assert first == second


def test_a_model_that_ties_often_and_exactly_is_not_asked_twice_for_each_tie():
    sizes = []

    def forest(x):  # a tie in about one draw of thirty
        sizes.append(len(x))
        return sign((12 * x).round())

    sample(forest, [Piece(0, 0, 0, 30_000)], batch_size=1000)
    assert sizes.count(2) < 30


def test_exact_ties_that_repeat_do_not_vouch_for_near_ties():
    def model(x):  # rounds otherwise in a batch, but not where its units are dead
        return 1 + x * torch.tensor([0, 1e-5 if len(x) > 2 else -1e-5])

    referee, dead, near = Referee(model), torch.zeros(3, 2), torch.ones(3, 2)
    for _ in range(20):
        referee.votes(dead, model(dead), is_rewritten=False)
    assert referee.votes(near, model(near), is_rewritten=False).tolist() == [0, 0, 0]


def test_ties_go_to_the_lowest_class():
    assert votes(sample(torch.zeros_like, PIECES[1:2])) == {PIECES[1]: {0: 1100}}


def test_a_model_that_squeezes_survives_a_last_batch_of_one():
    pieces = [Piece(0, 0, 0, 9)]
    assert votes(sample(torch.squeeze, pieces, batch_size=8)) == counted_by_hand("cpu", pieces)


@on_each_device
def test_a_random_model_makes_fresh_choices_in_each_unit(device):
    sampler = Sampler(Function(torch.rand_like), (4,), device=device)
    units = [[Piece(0, 1, start, start + 1024)] for start in (0, 1024)]
    first, second = (sampler.sample(reader(INPUTS), NOISE, 0, unit, 0) for unit in units)
    assert first.tallies[0].counts != second.tallies[0].counts


@on_each_device
@pytest.mark.parametrize(
    ("precision", "dtype"),
    [("float32", torch.float32), ("bfloat16", torch.bfloat16), ("float16", torch.float16)],
)
def test_precision_applies_to_the_model_and_not_to_the_noise(precision, dtype, device):
    seen, model = [], nn.Linear(4, 3)
    model.register_forward_hook(lambda _, x, y: seen.append((x[0].dtype, y.dtype)))
    with torch.autocast(device, torch.bfloat16):
        sample(model, PIECES[:1], device=device, precision=precision)
    assert seen[-1] == (torch.float32, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "tf32"])
def test_only_tf32_drops_the_last_bits(precision):
    model = nn.Sequential(nn.Conv2d(64, 64, 1, bias=False), nn.Flatten(), nn.Linear(4096, 64))
    sampler = Sampler(randomized(model), (64, 8, 8), device="cuda", precision=precision)
    errors, exact = [], model.double().cuda()
    for layer, truth in ((sampler.module[0], exact[0]), (sampler.module[2], exact[2])):
        layer.register_forward_hook(
            lambda _, x, y, truth=truth: errors.append(float((truth(x[0].double()) - y).std()))
        )
    sampler.classify(torch.randn(256, 64, 8, 8, device="cuda"))
    assert [error > 5e-5 for error in errors] == [precision == "tf32"] * 2


@on_each_device
@pytest.mark.parametrize("precision", ["float32", "tf32"])
@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_the_users_module_and_torchs_state_are_left_alone(precision, device):
    def state():
        return (
            torch.get_rng_state().tolist(),
            device == "cuda" and torch.cuda.get_rng_state().tolist(),
            torch.backends.cudnn.allow_tf32,
            torch.backends.cuda.matmul.allow_tf32,
            torch.get_float32_matmul_precision(),
            torch.get_num_threads(),
            torch.is_grad_enabled(),
            [(k, v.tolist(), v.stride(), v.device) for k, v in model.state_dict().items()],
            [part.training for part in model.modules()],
        )

    model = nn.Sequential(Residual(4), nn.Dropout(), nn.utils.weight_norm(nn.Linear(5, 3)))
    before = state()
    sampler = Sampler(model, (3, 8, 8), device=device, precision=precision, batch_size=16)
    read = reader(np.zeros((1, 3, 8, 8)))
    first, second = (sampler.sample(read, NOISE, 0, PIECES[:2], ahead) for ahead in (0, 10**5))
    assert state() == before
    assert votes(first).keys() == votes(second).keys() == set(PIECES[:2])

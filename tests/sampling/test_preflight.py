import random

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn import functional

from raycert.maths.measures import Gaussian
from raycert.sampling.models import Classifier
from raycert.sampling.models.outputs import Outputs
from raycert.sampling.preflight import preflight
from raycert.sampling.sampler import Sampler
from raycert.work import CellError, Piece
from tests.sampling.toys import Function, on_each_device, reader, sign

# Each input is its label, one-hot, so the identity classifies it.
LABELS = np.arange(100) % 5
INPUTS = np.eye(5)[LABELS]


def probe(model, sigma=0.1, examples=range(100), unreadable=(), labels=LABELS, **options):
    sampler = Sampler(model if isinstance(model, nn.Module) else Function(model), (5,), **options)
    return preflight(sampler, reader(INPUTS, labels, unreadable), Gaussian(sigma), 0, examples, 0)


@on_each_device
def test_a_sound_model_passes_without_a_word(device):
    model = nn.Sequential(nn.BatchNorm1d(5), nn.Dropout()).train()
    found = probe(model, unreadable={0, 7}, device=device, batch_size=48)
    assert (found.num_classes, found.examples, found.batch_size) == (5, 98, 48)
    assert (found.clean_accuracy, found.noisy_accuracy) == (1, 1)
    assert (found.warnings, found.disagreement) == ((), None)
    assert found.draws_per_second > 0


def test_eval_mode_is_forced_on_a_model_that_resists():
    class Stubborn(nn.Dropout):
        def train(self, mode=True):
            return super().train(True)

    assert probe(nn.Sequential(Stubborn())).warnings == ()


def test_a_long_job_looks_harder_for_disagreement():
    def model(x):  # differs from float32 on one draw in 500
        return sign(x - (2.878 if torch.is_autocast_enabled("cpu") else 99))

    sampler = Sampler(Function(model), (1,), precision="bfloat16", batch_size=256)
    found = preflight(sampler, reader([[0]]), Gaussian(1.0), 0, [0], 10**7)
    assert 0.0005 < found.disagreement < 0.0038


def test_noisy_accuracy_is_that_of_single_draws():
    read = reader(np.full((64, 1), 0.5), [1] * 64)
    found = preflight(Sampler(Function(sign), (1,)), read, Gaussian(1.0), 0, range(64), 0)
    assert found.clean_accuracy == 1
    assert found.noisy_accuracy == pytest.approx(stats.norm.cdf(0.5), abs=0.1)


def with_nan_weight():
    model = nn.Sequential(nn.Linear(5, 5), Function(torch.nan_to_num))
    model[0].bias.data[2] = torch.nan
    return model


REFUSED = {
    "NaN weight": (with_nan_weight(), "NaN, first in '0.bias'"),
    "NaN logits": (torch.sqrt, "non-finite logits"),
    "one output": (nn.Linear(5, 1), "one output"),
    "a score": (lambda x: x.sum(1), "one row of logits for each input"),
    "a map": (lambda x: x[:, :, None], "one row of logits for each input"),
    "another input size": (nn.Linear(6, 3), r"inputs of shape \(5,\)"),
    "batch statistics": (nn.BatchNorm1d(5, track_running_stats=False), "rest of the batch"),
    "a batch's maximum": (lambda x: x / x.max(), "rest of the batch"),
    "behind a mask": (
        lambda x: functional.pad(x / x.max(), (0, 1), value=-1e9),
        "rest of the batch",
    ),
    "behind a softmax": (lambda x: (50 * x + x.mean(0)).softmax(1), "rest of the batch"),
    "position": (lambda x: x + torch.arange(len(x)).to(x).clamp(max=3)[:, None], "of the batch"),
    "batch size": (lambda x: x * len(x), "rest of the batch"),
    "earlier rows": (lambda x: x.cumsum(0), "rest of the batch"),
    "dropout": (lambda x: functional.dropout(x, 0.1), "still random"),
    "one coin for all": (lambda x: x + torch.rand(5, device=x.device), "still random"),
    "a rare coin for all": (lambda x: x * (1 + (torch.rand(()) < 0.3)), "still random"),
    "a coin for all behind one each": (
        lambda x: x + 3 * torch.randn(()) + 0.05 * torch.randn_like(x),
        "still random",
    ),
    "Python's coin": (lambda x: x * random.uniform(1, 2), "still random"),
}


@on_each_device
@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_certified_is_refused(case, device):
    model, message = REFUSED[case]
    with pytest.raises(CellError, match=message):
        probe(model, device=device)


def test_one_example_is_enough_to_see_dependence_on_the_batch():
    with pytest.raises(CellError, match="rest of the batch"):
        probe(lambda x: x - x.mean(0), examples=[3])


@on_each_device
@pytest.mark.parametrize(("limit", "examples"), [(0.5, 80), (1.15, pytest.approx(98, abs=2))])
def test_examples_that_spoil_the_logits_are_left_to_fail_alone(limit, examples, device):
    assert probe(lambda x: x / (x[:, 4:] < limit), device=device).examples == examples


def test_noise_that_float32_would_round_away_is_refused():
    sampler, read = Sampler(Function(sign), (1,)), reader([[1.7e9], [1.0]])
    with pytest.raises(CellError, match="float32 cannot resolve"):
        preflight(sampler, read, Gaussian(10), 0, [0], 0)
    pieces = [Piece(example, 0, 0, 10) for example in (0, 1)]
    assert list(sampler.sample(read, Gaussian(10), 0, pieces, 0).failures) == [0]


def test_a_dataset_with_nothing_readable_is_refused():
    with pytest.raises(CellError, match="none of the 2 examples tried can be used: image 4 is"):
        probe(sign, examples=[4, 5], unreadable={4, 5})


WARNED = {
    "other labels": ({"model": lambda x: x.roll(2, 1)}, ["near chance"]),
    "a background class": ({"model": lambda x: functional.pad(x, (1, 0))}, ["are one more than"]),
    "labels from 1": ({"model": lambda x: x, "labels": LABELS + 1}, ["are one less than"]),
    "one favourite": (
        {"model": lambda x: x + 9 * torch.eye(5)[3]},
        ["near chance", "class 3 takes"],
    ),
    "too much noise": ({"model": lambda x: x, "sigma": 9}, ["probably not trained for this noise"]),
    "a subset of one class": ({"model": lambda x: x, "examples": range(0, 100, 5)}, []),
    "too few to judge": ({"model": lambda x: x.roll(1, 1), "examples": [0, 1]}, []),
}


@pytest.mark.parametrize("case", WARNED)
def test_likely_mistakes_are_warned_of(case):
    arguments, expected = WARNED[case]
    warnings = probe(**arguments).warnings
    assert len(warnings) == len(expected)
    assert all(words in warning for words, warning in zip(expected, warnings, strict=True))


@on_each_device
def test_reduced_precision_reports_how_often_it_changes_a_vote(device):
    model = nn.Linear(5, 5)
    nn.init.eye_(model.weight)
    nn.init.zeros_(model.bias)
    assert probe(model, precision="bfloat16", device=device).disagreement == 0
    nn.init.constant_(model.bias, 1024)  # bfloat16 counts in eights here, so class 0 wins every tie
    assert probe(model, precision="bfloat16", device=device).disagreement == 0.8


def test_a_fixed_code_that_float32_rounds_is_warned_of():
    sampler, read = Sampler(Function(sign), (3,)), reader([[1, 2**24 - 1, 20_240_001]])
    noise = Gaussian(0.1, units=(1, 0, 0))
    [warning] = preflight(sampler, read, noise, 0, [0], 0).warnings
    assert "fixed feature 2 (counted from 0) reaches 2.02e+07" in warning


@pytest.mark.parametrize(("int8", "is_warned_of"), [(lambda x: x, False), (lambda x: -x, True)])
def test_an_int8_model_that_votes_otherwise_is_warned_of(int8, is_warned_of):
    found = probe(lambda x: x, precision="int8", int8=Function(int8))
    assert found.disagreement == is_warned_of
    assert any("100% of its int8 votes" in each for each in found.warnings) == is_warned_of


def fitting(rows, function):
    """A model that runs out of memory on a larger batch."""

    def model(x):
        if len(x) > rows:
            torch.empty(2**60, dtype=torch.uint8)
        return function(x)

    return Function(model)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("rows", [1, 3, 20])
def test_running_out_of_memory_shrinks_the_batch(rows, precision):
    model = Classifier(fitting(rows, lambda x: x), (5,), outputs=Outputs(None, "scores", None, 5))
    found = probe(model, precision=precision, batch_size=256)
    assert (found.examples, found.clean_accuracy, found.noisy_accuracy) == (100, 1, 1)
    assert found.batch_size <= rows


def test_a_model_of_labels_is_checked_in_as_many_rows_as_fit():
    network = fitting(10, lambda x: x.argmax(1))
    found = probe(Classifier(network, (5,), outputs=Outputs(None, "label", None, 5)))
    assert (found.noisy_accuracy, found.batch_size) == (1, 8)


def test_little_memory_does_not_hide_a_dependence_on_the_batch():
    with pytest.raises(CellError, match="rest of the batch"):
        probe(fitting(2, lambda x: x - x.mean(0) / 2))


def test_a_model_that_never_fits_is_refused():
    with pytest.raises(CellError, match="out of memory on a single input"):
        probe(fitting(0, lambda x: x))

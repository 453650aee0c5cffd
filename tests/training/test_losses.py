"""The recipes' losses, against the published value and against computations by hand."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch import nn

from raycert.maths.measures import MEASURES, Gaussian
from raycert.sampling.models import Classifier
from raycert.sampling.noise import perturbed
from raycert.training.batch import Batch
from raycert.training.fitting import Trainee
from raycert.training.recipes.consistency import Consistency
from raycert.training.recipes.smoothadv import RISE, SmoothAdv

X = torch.tensor([[0.2, 0.4, 0.6], [0.8, 0.2, 0.0]])
Y = torch.tensor([0, 1])
HALF = Gaussian(0.5)


def batch(x=X, y=Y, measure=HALF, progress=1.0):
    return Batch(x, y, progress, measure, torch.Generator().manual_seed(0))


class Recorder(nn.Linear):
    def __init__(self, weight):
        super().__init__(len(weight[0]), len(weight), bias=False)
        self.weight.data = torch.tensor(weight)
        self.calls = []

    def forward(self, x):
        self.calls.append((self.training, x.detach().double().numpy()))
        return super().forward(x)


def noise_of(measure=HALF, copies=2):
    """What the first draw of `batch()` adds to its copies."""
    return batch(measure=measure).draw_noise()(torch.zeros(copies * len(X), 3)).double().numpy()


def test_consistency_has_the_reference_value():
    logits = torch.tensor([[2.0, 0, -1], [0.5, 1, 0]])
    assert Consistency()(lambda _: logits, batch(X[:1], Y[:1])) == pytest.approx(2.92699, abs=1e-5)


def test_consistency_compares_each_example_with_its_own_copies():
    model = Recorder([[3.0, 0, 1], [0, -2, 1], [1, 1, -4], [0, 0, 0]])
    found = Consistency(copies=3, lam=7, eta=0.25)(model, batch())
    [(_, seen)] = model.calls
    assert seen == pytest.approx(np.tile(X, (3, 1)) + noise_of(copies=3), abs=1e-6)
    expected = []
    for row, label in enumerate(Y):
        each = special.softmax(seen[row::2] @ model.weight.detach().numpy().T, axis=1)
        mean = each.mean(0)
        divergence = np.mean([stats.entropy(mean, p) for p in each])
        expected.append(-np.log(each[:, label]).mean() + 7 * divergence + stats.entropy(mean) / 4)
    assert found.item() == pytest.approx(np.mean(expected), rel=1e-5)


@pytest.mark.parametrize("recipe", [Consistency(), SmoothAdv()])
@pytest.mark.parametrize("size", [0.0, 1e4])
def test_a_flat_or_a_sure_model_gets_finite_gradients(recipe, size):
    model = Recorder([[size, 0, 0], [0, size, 0]])
    recipe(model, batch()).backward()
    assert model.weight.grad.isfinite().all()


@pytest.mark.parametrize(
    ("units", "epsilon", "progress", "radius"),
    [
        (None, 0.3, 1, 0.3),
        (None, None, 1, 1),
        (None, 0.3, RISE / 3, 0.1),
        ((2, 0, 0.5), 0.3, 1, 0.3),
    ],
)
def test_smoothadv_finds_a_linear_models_worst_point(units, epsilon, progress, radius):
    w, measure = np.array([3.0, -4, 12]), Gaussian(0.5, units=units)
    model = Recorder([[0.0, 0, 0], w.tolist()])
    SmoothAdv(epsilon=epsilon, steps=3)(model, batch(measure=measure, progress=progress))
    scale = np.array(units or 1)
    towards_class_1 = radius * scale * (scale * w) / np.linalg.norm(scale * w)
    worst = X.numpy() + np.outer([1, -1], towards_class_1)
    modes, seen = zip(*model.calls, strict=True)
    assert modes == (False, False, False, True)
    assert seen[-1] == pytest.approx(np.tile(worst, (2, 1)) + noise_of(measure), abs=1e-5)
    assert model.weight.grad is None


def test_smoothadv_climbs_the_mean_probability_under_fixed_noise():
    weight = np.array([[3.0, 0, 1], [0, -2, 1], [1, 1, -4]])
    found = SmoothAdv(epsilon=0.4, steps=4)(Recorder(weight.tolist()), batch())
    expected = []
    for row, label in enumerate(Y):
        copies, shift = X[row].numpy() + noise_of()[row::2], np.zeros(3)
        for _ in range(4):
            p = special.softmax((copies + shift) @ weight.T, axis=1)
            gradient = -p[:, label] @ (weight[label] - p @ weight)
            shift += 0.2 * gradient / np.linalg.norm(gradient)
            shift *= min(1, 0.4 / np.linalg.norm(shift))
        expected.append(-special.log_softmax((copies + shift) @ weight.T, axis=1)[:, label])
    assert found.item() == pytest.approx(np.mean(expected), rel=1e-5)


@pytest.mark.parametrize("units", [None, (1, 0, 1)], ids=["free", "fixed"])
@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in MEASURES), ("gaussian", {"levels": 255})]
)
def test_the_attack_works_through_every_measure_and_spares_a_fixed_feature(name, options, units):
    x, measure = torch.full((1000, 3), 0.4), MEASURES[name](0.1, units=units, **options)
    model = Recorder([[0.0, 0, 0], [0, 0, 1]] if units is None else [[0.0, 0, 0], [0, 1, 1]])
    SmoothAdv(epsilon=0.2)(model, batch(x, torch.zeros(1000, dtype=torch.int64), measure))
    moved = (model.calls[-1][1] - model.calls[0][1]).mean(0)
    assert moved == pytest.approx([0, 0, 0.2], abs=0.02)
    assert units is None or (model.calls[-1][1][:, 1] == np.float32(0.4)).all()


def test_each_draw_is_fresh_and_is_the_noise_that_a_generator_gives():
    ours, generator = batch(), torch.Generator().manual_seed(0)
    first, second = ours.draw_noise(), ours.draw_noise()
    assert first(X).equal(perturbed(X, HALF, generator))
    assert second(X).equal(perturbed(X, HALF, generator))
    assert not first(X).equal(second(X))


def test_a_loss_cannot_put_the_denoiser_in_training_mode():
    network, denoiser = nn.Dropout(), nn.Dropout()
    Trainee(Classifier(network, (3,), denoiser=denoiser)).eval().train()
    assert (network.training, denoiser.training) == (True, False)

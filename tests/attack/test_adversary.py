"""A smoothed linear classifier keeps its boundary, so its true radius is known in every norm."""

import math

import pytest
import torch
from torch import nn

from raycert.attack.adversary import Adversary
from raycert.maths.measures import ADDITIVE_MEASURES, Gaussian
from raycert.sampling.sampler import Sampler

D, STD = 12, 0.25
X = torch.full((D,), 0.5)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def linear(distances, gain=1.0):
    """Class 0 wins at X, and each other class has its boundary at one of these l2 distances."""
    layer = nn.Linear(D, 1 + len(distances)).requires_grad_(False)
    normals = torch.randn(len(distances), D, generator=torch.Generator().manual_seed(1))
    normals /= normals.norm(dim=1, keepdim=True)
    layer.weight[:] = gain * torch.cat([torch.zeros(1, D), normals])
    layer.bias[:] = -layer.weight @ X - gain * torch.tensor([0, *distances])
    return layer


def adversary(module, measure=None, error=1e-4, device="cpu"):
    sampler = Sampler(module, (D,), device=device)
    return Adversary(sampler, measure or Gaussian(STD), 10, error, torch.Generator().manual_seed(0))


def true_radius(layer, q):
    dual = {1: math.inf, math.inf: 1}.get(q) or q / (q - 1)
    return float(-(layer(X)[1]) / torch.linalg.vector_norm(layer.weight[1], dual))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("q", [1, 1.5, 2, 4, math.inf])
@pytest.mark.parametrize("measure", ADDITIVE_MEASURES.values())
def test_it_comes_within_five_percent_of_the_true_radius(measure, q, device):
    layer, x = linear([STD]), X.to(device)
    truth = true_radius(layer, q)
    attacker = adversary(layer, measure.from_std(STD, D), device=device)
    found = attacker.overturn(x, 0, 1.05 * truth, q)
    assert truth < torch.linalg.vector_norm(found.double() - x.double(), q) < 1.05 * truth
    assert attacker.overturn(x, 0, truth, q) is None


@pytest.mark.parametrize("gain", [1e-6, 1e6])
def test_the_scale_of_the_logits_does_not_matter(gain):
    assert adversary(linear([4 * STD], gain)).overturn(X, 0, 1.05 * 4 * STD, 2) is not None


@pytest.mark.parametrize("q", [1, 2, math.inf])
@pytest.mark.parametrize("radius", [1e3, 1e4, 1e6, 1e15])
def test_a_far_radius_falls_though_float32_would_lose_the_noise_out_there(radius, q):
    found = adversary(linear([STD])).overturn(X, 0, radius, q)
    assert torch.linalg.vector_norm(found.double() - X.double(), q) < radius


def test_it_heads_for_the_nearest_of_several_classes():
    layer = linear([3.0, 0.5, 2.0])
    assert layer(adversary(layer).overturn(X, 0, 0.525, 2)).argmax() == 2


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 12])
def test_a_tie_is_confirmed_no_more_often_than_the_error_allows(classes):
    tied = nn.Linear(D, classes, bias=False).requires_grad_(False)
    tied.weight[:] = torch.eye(classes, D)
    attacker = adversary(tied, error=0.1)
    # A majority of the votes would confirm half of them or more.
    assert sum(attacker.confirms(X, 0) for _ in range(20)) <= 2


def test_a_class_under_one_half_is_not_overturned_while_it_leads():
    layer = nn.Linear(D, D).requires_grad_(False)
    layer.weight[:], layer.bias[:] = torch.eye(D), torch.eye(D)[0] * STD
    attacker = adversary(layer)
    assert not attacker.confirms(X, 0)
    assert attacker.confirms(X, 1)


def test_non_finite_logits_confirm_nothing():
    layer = linear([-1.0])
    assert adversary(layer).confirms(X, 0)
    layer.bias[1] = math.inf
    assert not adversary(layer).confirms(X, 0)

"""Each built-in against its published definition, written out over the checkpoints' keys."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from raycert import usercode
from raycert.data import open_dataset
from raycert.sampling.models.architectures import ARCHITECTURES
from raycert.sweep.dataset import Dataset


def norm(w, name, x, eps=1e-5):
    parts = (w[f"{name}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
    return F.batch_norm(x, *parts, eps=eps)


def conv(w, name, x, stride=1, padding=1):
    return F.conv2d(x, w[f"{name}.weight"], w.get(f"{name}.bias"), stride, padding)


def linear(w, name, x):
    return F.linear(x.flatten(1), w[f"{name}.weight"], w[f"{name}.bias"])


def resnet110(w, x):
    x = norm(w, "bn1", conv(w, "conv1", x)).relu()
    for stage, block in np.ndindex(3, 18):
        at, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
        y = norm(w, f"{at}.bn1", conv(w, f"{at}.conv1", x, stride)).relu()
        if stride == 2:
            x = norm(w, f"{at}.downsample.1", conv(w, f"{at}.downsample.0", x, 2, 0))
        x = (x + norm(w, f"{at}.bn2", conv(w, f"{at}.conv2", y))).relu()
    return linear(w, "fc", F.avg_pool2d(x, 8))


def wrn(w, x):
    x = conv(w, "conv1", x)
    for stage, block in np.ndindex(3, 6):
        at, stride = f"block{stage + 1}.layer.{block}", 2 if stage and not block else 1
        a = norm(w, f"{at}.bn1", x).relu()
        y = conv(w, f"{at}.conv2", norm(w, f"{at}.bn2", conv(w, f"{at}.conv1", a, stride)).relu())
        x = y + (x if block else conv(w, f"{at}.convShortcut", a, stride, 0))
    return linear(w, "fc", F.avg_pool2d(norm(w, "bn1", x).relu(), 8))


def lenet(w, x):
    for name in ("conv1", "conv2"):
        x = F.max_pool2d(conv(w, name, x, padding=0).relu(), 2)
    return linear(w, "fc2", linear(w, "fc1", x).relu())


def dncnn(w, x):
    y = conv(w, "dncnn.0", x).relu()
    for at in range(2, 47, 3):
        y = norm(w, f"dncnn.{at + 1}", conv(w, f"dncnn.{at}", y), eps=1e-4).relu()
    return x - conv(w, "dncnn.47", y)


@pytest.mark.parametrize(
    ("name", "definition", "shape", "parameters"),
    [
        ("cifar_resnet110", resnet110, (3, 32, 32), 1_730_714),
        ("wrn_40_2", wrn, (3, 32, 32), 2_243_546),
        ("lenet", lenet, (1, 28, 28), 431_080),
        ("dncnn", dncnn, (3, 8, 8), 558_400),
    ],
)
def test_a_built_in_computes_its_definition(name, definition, shape, parameters):
    torch.manual_seed(0)
    network = ARCHITECTURES[name]().double().eval().requires_grad_(False)
    for key, tensor in network.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(*((0.5, 1.5) if key.endswith(("var", "weight")) else (-0.2, 0.2)))
    x = torch.rand(2, *shape, dtype=torch.float64)
    assert sum(map(torch.numel, network.parameters())) == parameters
    torch.testing.assert_close(network(x), definition(network.state_dict(), x))
    torch.testing.assert_close(torch.fx.symbolic_trace(copy.deepcopy(network))(x), network(x))


def test_a_sweep_knows_the_same_names_without_torch():
    assert set(ARCHITECTURES) == {*usercode.CLASSIFIERS, *usercode.DENOISERS}


def test_a_real_checkpoint_in_cohens_format_has_its_recorded_accuracy(load, shared_data):
    weights = shared_data / "models/resnet20_noise_0.25.pth.tar"
    classifier = load(build="cifar_resnet20", weights=weights, normalize="cifar10")
    examples = open_dataset(Dataset(path=shared_data / "cifar10_test_first1000.npz"))
    x, labels, _ = zip(*map(examples.read, range(1000)), strict=True)
    votes = torch.cat([classifier(part).argmax(1) for part in torch.tensor(np.stack(x)).split(25)])
    assert np.mean(votes.numpy() == labels) == pytest.approx(0.66, abs=0.0051)

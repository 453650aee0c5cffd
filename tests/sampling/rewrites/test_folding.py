"""Folded layers compute what the model computes, and let every NaN through."""

from collections import Counter
from copy import deepcopy

import pytest
import torch
import torchvision
from torch import nn

from raycert.sampling.models.architectures import ARCHITECTURES
from raycert.sampling.rewrites import layers
from raycert.sampling.rewrites.folding import Layers, fold
from raycert.sampling.rewrites.native import NativeConv, NativeLinear
from raycert.sampling.torch_state import computing_in
from tests.sampling.toys import Residual, randomized


@pytest.fixture(
    params=[
        ("FoldedConv", "cpu", torch.float32),
        ("OneDnnConv", "cpu", torch.float32),
        ("NativeConv", "cpu", torch.float32),
        pytest.param(("CudnnConv", "cuda", torch.float32), marks=pytest.mark.gpu),
        pytest.param(("TritonConv", "cuda", torch.float16), marks=pytest.mark.gpu),
    ],
    ids=lambda param: param[0],
)
def folded(request):
    """Fold a model, hold the result to it, and count the kinds of layer that are left."""
    name, device, dtype = request.param
    if name in ("OneDnnConv", "NativeConv") and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    if device == "cuda":
        from raycert.sampling.rewrites import gpu_layers
    if name == "NativeConv":
        request.getfixturevalue("compiler")
        chosen = Layers(NativeConv, NativeLinear)
    else:
        chosen = Layers(getattr(gpu_layers if device == "cuda" else layers, name))

    def run(model, x):
        rewritten = fold(deepcopy(model).to(device), chosen, dtype)
        precision = str(dtype).removeprefix("torch.")
        with torch.inference_mode(), computing_in(precision, torch.device(device)):
            got = rewritten(x.to(device, copy=True)).float().cpu()
        expected = model(x.clone())
        tolerance = (1e-5 if dtype == torch.float32 else 1e-2) * expected.nan_to_num().abs().max()
        torch.testing.assert_close(got, expected, rtol=0, atol=float(tolerance), equal_nan=True)
        return Counter(type(part) for part in rewritten.modules()), chosen.conv

    return run


class Wired(nn.Module):
    """Three convolutions and a norm, joined as a function says."""

    def __init__(self, wiring, width=3):
        super().__init__()
        self.a, self.b, self.c = (nn.Conv2d(width, width, 3, padding=1) for _ in range(3))
        self.norm = nn.BatchNorm2d(width)
        self.wiring = wiring

    def forward(self, x):
        return self.wiring(self, x)


def images(rows=3, side=8, channels=3):
    return torch.randn(rows, channels, side, side, generator=torch.Generator().manual_seed(0))


def test_a_resnet_loses_every_norm(folded):
    kinds, layer = folded(randomized(ARCHITECTURES["cifar_resnet20"]()), images(side=16))
    assert (kinds[layer], kinds[nn.Conv2d], kinds[nn.BatchNorm2d]) == (21, 0, 0)


def adds_to_an_alias(m, x):
    y = alias = m.a(x)
    y += m.b(y)
    y *= 2
    return alias


def overwrites_an_input_before_the_sum(m, x):
    y = m.a(x)
    return m.b(y) + y.relu_()


def counts_in_place(m, x):
    rows = more = x.size(0)
    more += 1
    return m.a(x) * rows + more


WIRINGS = {
    "adds to an alias": adds_to_an_alias,
    "overwrites an input before the sum": overwrites_an_input_before_the_sum,
    "counts in place": counts_in_place,
    "output used twice": lambda m, x: m.norm(y := m.a(x)) * y,
    "layer used twice": lambda m, x: m.a(m.norm(m.a(x)).relu()),
    "residual read later": lambda m, x: (m.c(m.b(y := m.a(x).relu())) + y) * y,
    "residual with a view": lambda m, x: (y := m.a(x).relu())[:, :1] * (m.c(m.b(y)) + y),
    "residual is the input": lambda m, x: m.b(y := m.a(x).relu()) + y,
    "sum with itself": lambda m, x: (y := m.a(x)) + y,
    "sum with a number": lambda m, x: (m.a(x) + 2).relu(),
    "sum that broadcasts": lambda m, x: (m.a(x) + x.mean((2, 3), keepdim=True)).relu(),
    "weighted sum": lambda m, x: torch.add(m.a(x), x, alpha=3),
    "strided residual": lambda m, x: m.a(x) + x.transpose(2, 3),
    "two branches": lambda m, x: (m.a(x) + m.norm(m.b(x))).relu(),
    "norm after relu": lambda m, x: m.norm(m.a(x).relu()),
}


@pytest.mark.parametrize("wiring", WIRINGS)
def test_awkward_wirings_keep_their_meaning(wiring, folded):
    kinds, layer = folded(randomized(Wired(WIRINGS[wiring], 16)), images(channels=16))
    assert kinds[layer]


def test_unusual_layers_keep_their_meaning(folded):
    hooked = nn.Conv2d(8, 8, 1)
    hooked.register_forward_hook(lambda _, x, y: -y)
    patched = nn.Conv2d(8, 8, 1)
    patched.forward = torch.neg
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, (1, 3), (2, 1), (0, 2)), nn.BatchNorm2d(8, affine=False), nn.ReLU()),
        *(nn.Conv2d(8, 8, 3, padding=2, dilation=2, groups=4), nn.Dropout(), nn.BatchNorm2d(8)),
        *(nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(8)),
        *(nn.Conv2d(8, 8, 3, padding="same"), hooked, nn.BatchNorm2d(8), patched),
    )
    kinds, layer = folded(randomized(model), images())
    assert (kinds[layer], kinds[nn.Conv2d]) == (2, 4)


def test_the_parts_of_an_untraceable_model_are_folded(folded):
    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = Residual()

        def forward(self, x):
            return self.inner(x if x.max() < 100 else x / 255)

    kinds, layer = folded(randomized(Branching()), images())
    assert kinds[layer] == 3


def test_a_tensor_made_in_each_call_is_not_shared_between_calls():
    def accumulates(m, x):
        total = torch.zeros(3, 3, 8, 8)
        total += m.a(x)
        return total

    model = randomized(Wired(accumulates))
    rewritten = fold(model, Layers(layers.FoldedConv), torch.float32)
    for _ in range(2):
        torch.testing.assert_close(rewritten(images()), model(images()))


def test_a_residual_blocks_sum_and_relu_join_its_convolution():
    rewritten = fold(torchvision.models.resnet18().eval(), Layers(layers.FoldedConv), torch.float32)
    calls = [node for node in rewritten.graph.nodes if node.op.startswith("call")]
    assert len(calls) == 20 + len(["maxpool", "avgpool", "flatten", "fc"])


def test_nan_is_not_lost_in_a_relu(folded):
    model, x = randomized(Residual()), images()
    x[1, 0, 4, 4] = torch.nan
    assert model(x).isnan().any(1).tolist() == [False, True, False]
    folded(model, x)


def test_a_model_that_flattens_with_view_is_folded(folded):
    model = randomized(Wired(lambda m, x: m.a(x).relu().view(x.size(0), -1)))
    kinds, layer = folded(model, images())
    assert kinds[layer] == 1


def test_a_graph_that_fails_prints_nothing(capsys):
    rewritten = fold(
        Wired(lambda m, x: m.a(x).view(7)).eval(), Layers(layers.FoldedConv), torch.float32
    )
    with pytest.raises(RuntimeError, match="invalid for input"):
        rewritten(images())
    assert capsys.readouterr().err == ""

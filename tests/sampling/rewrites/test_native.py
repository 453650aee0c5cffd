"""The compiled kernels against float64, and the models that they are put into."""

import random
from functools import partial
from types import SimpleNamespace

import mpmath
import psutil
import pytest
import torch
from torch import nn
from torch.nn import functional

from raycert.maths.measures import Gaussian
from raycert.sampling import tuning
from raycert.sampling.models import Classifier
from raycert.sampling.rewrites import compiled
from raycert.sampling.rewrites.catalogue import NATIVE, REWRITES
from raycert.sampling.rewrites.layers import FoldedConv, FoldedLinear
from raycert.sampling.rewrites.native import NativeConv, NativeLinear
from raycert.sampling.rounding import CLOSE, gap
from raycert.sampling.sampler import Sampler
from raycert.work import Piece
from tests.sampling.toys import Function, Residual, randomized, reader, votes

pytestmark = pytest.mark.usefixtures("compiler")

# With AVX-512, outputs are taken 64, 32 or 16 at a time. These need each after each.
WIDTHS = [16, 48, 80, 112, 176]


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def calls(monkeypatch):
    """The names of the kernels that have run."""
    names, run = [], compiled.run
    monkeypatch.setattr(compiled, "run", lambda name, *rest: names.append(name) or run(name, *rest))
    return names


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def assert_close(got, expected):
    tolerance = 1e-5 * float(expected.abs().max())
    torch.testing.assert_close(got.double(), expected, rtol=0, atol=tolerance)


def check_random_convolutions(count):
    pick = random.Random(0).choice
    for index in range(count):
        if index % 2:  # such as Winograd's method covers
            inputs, kernel, stride, padding = (
                pick([16, 32, 48, 64, 144]),
                (3, 3),
                1,
                pick([0, 1, 1, 2, 5]),
            )
        else:
            inputs = pick([3, 24, 157, 263])  # the last two can need slices within a line
            kernel = pick([(3, 3), (1, 1), (7, 7), (2, 5)])
            stride, padding = pick([1, 2, 3]), pick([0, 1, 2, (3, 0)])
        conv = randomized(nn.Conv2d(inputs, pick(WIDTHS), kernel, stride, padding))
        x = torch.randn(pick([1, 2, 7]), inputs, *(side + pick(range(12)) for side in kernel))
        layer = NativeConv(conv, None, pick([True, False]), torch.float32)
        layer.owns_residual = pick([True, False])
        residual = pick([None, torch.randn(layer.output_shape(x))])
        expected = conv.double()(x.double()) + (0 if residual is None else residual)
        assert_close(layer(x, residual), expected.relu() if layer.relu else expected)


def test_convolutions_of_any_shape(threads, calls):
    check_random_convolutions(80)
    assert calls == ["direct", "winograd"] * 40


@pytest.mark.long
@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_convolutions_with_the_vectors_of_other_processors(lanes, monkeypatch):
    monkeypatch.setattr(compiled, "library", partial(compiled.library, f"-DLANES={lanes}"))
    check_random_convolutions(200)


@pytest.mark.parametrize("activation", [None, "relu", "gelu"])
@pytest.mark.parametrize(
    "shape", [(5,), (1, 40), (203, 7), (2, 3, 50, 130), (7, 768), (7, 769), (203, 3074)], ids=str
)
def test_linear_layers(shape, activation, threads, calls):
    linear = randomized(nn.Linear(shape[-1], 112))
    x = torch.randn(*shape, 2)[..., 0]  # not dense
    residual = torch.randn(*shape[:-1], 112)
    got = NativeLinear(linear, activation)(x, residual)
    expected = linear.double()(x.double()) + residual
    assert_close(got, getattr(functional, activation)(expected) if activation else expected)
    assert calls == ["direct"]


def test_gelu_against_mpmath():
    copy = nn.Linear(1, 16, bias=False)
    copy.weight.fill_(1)
    x = torch.cat([torch.linspace(-9, 9, 721), torch.tensor([-3e38, -1e4, 1e-20, 1e4, 3e38])])
    got = NativeLinear(copy, "gelu")(x[:, None])[:, 0]
    exact = [float(value * mpmath.ncdf(value)) for value in x.tolist()]
    assert ((got - torch.tensor(exact)).abs() <= 1e-6 * x.abs()).all()


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize("nan", [torch.nan, -torch.nan])
def test_nan_reaches_its_own_outputs_and_no_other_image(kernel, nan):
    conv, x = randomized(nn.Conv2d(16, 16, kernel, padding=1)), torch.randn(3, 16, 9, 9)
    for place in range(81):
        spoilt = x.clone()
        spoilt[1, place % 16].view(-1)[place] = nan
        got = NativeConv(conv, None, True, torch.float32)(spoilt).isnan()
        assert got[conv(spoilt).isnan()].all()
        assert not got[[0, 2]].any()


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_nan_in_any_slice_of_a_long_sum_reaches_its_own_row_alone(activation):
    x = torch.randn(2001, 2000).fill_diagonal_(torch.nan)
    got = NativeLinear(nn.Linear(2000, 16), activation)(x).isnan()
    assert got[:-1].all()
    assert not got[-1].any()


@pytest.mark.parametrize(
    ("layer", "x"),
    [
        (NativeConv(nn.Conv2d(16, 16, 3), None, False, torch.float32), torch.zeros(1, 8, 9, 9)),
        (NativeConv(nn.Conv2d(16, 16, 3), None, False, torch.float32), torch.zeros(1, 16, 1, 9)),
        (NativeLinear(nn.Linear(16, 16), None), torch.zeros(4, 8)),
        (NativeLinear(nn.Linear(16, 16), None), torch.zeros(4, 16, dtype=torch.float16)),
    ],
    ids=["channels", "smaller than the kernel", "features", "type"],
)
def test_an_input_that_does_not_fit_never_reaches_a_kernel(layer, x, calls):
    with pytest.raises(RuntimeError):
        layer(x)
    assert not calls


def from_timm(**options):
    timm = pytest.importorskip("timm")
    return timm.models.VisionTransformer(16, 4, embed_dim=32, depth=2, num_heads=2, **options)


def from_transformers():
    library = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "image_size": 16, "patch_size": 4}
    config = library.ViTConfig(num_hidden_layers=2, num_attention_heads=2, num_labels=9, **sizes)
    return library.ViTForImageClassification(config)


def with_a_part_of_the_users():
    network = from_timm()
    network.norm = Function(lambda tokens: tokens)
    return network


class Unwrapped(nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x):
        return self.call(self.model, x)


def rewritten(model, x):
    forward = NATIVE.build(randomized(model), torch.float32, x)
    assert gap(forward(x), model(x)) < CLOSE / 4
    return forward


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "skipping"),
    [
        (from_timm, 3),
        (from_transformers, 3),
        (partial(from_timm, global_pool="avg"), 0),
        (partial(from_timm, global_pool="max"), 0),
        (with_a_part_of_the_users, 0),
        (lambda: Unwrapped(from_timm(), lambda vit, x: vit.forward_features(x)[:, 0]), 0),
    ],
    ids=["timm", "transformers", "mean", "maximum", "the user's part", "the user's head"],
)
def test_only_a_known_transformer_skips_tokens_and_only_unread_ones(build, skipping, calls):
    forward = rewritten(Classifier(build(), (3, 16, 16)), torch.randn(3, 3, 16, 16))
    assert sum(bool(getattr(part, "tokens_in_use", 0)) for part in forward.modules()) == skipping
    assert len(calls) >= 9


def test_an_outlier_is_rounded_as_the_model_rounds_it():
    model = nn.Sequential(nn.Conv2d(16, 16, 3), nn.ReLU6(), nn.Flatten(), nn.Linear(16 * 36, 4))
    x = torch.rand(8, 16, 8, 8)
    forward = rewritten(model, x)
    x[:, :, 3, 3] = -99_999
    assert gap(forward.folded(x), model(x)) > CLOSE
    assert gap(forward(x), model(x)) < CLOSE / 4


def test_an_outlier_that_the_model_makes_of_a_small_input_changes_no_vote(always_native):
    inverse = Function(lambda x: x.clamp_(min=1e-6).reciprocal_())
    layers = nn.Conv2d(1, 16, 1), nn.Conv2d(16, 16, 3, padding=1), nn.Tanh(), nn.Flatten()
    model = randomized(nn.Sequential(inverse, *layers, nn.Linear(16 * 64, 4)))
    inputs = torch.rand(6, 1, 8, 8) + 1
    inputs[1:, :, 3, 3] = 0
    pieces, found = [Piece(index, 0, 0, 200) for index in range(6)], {}
    for setting in ("off", "safe"):
        sampler = Sampler(model, (1, 8, 8), batch_size=50, tuning=setting)
        found[setting] = votes(sampler.sample(reader(inputs), Gaussian(0.1), 0, pieces, 10**9))
    assert sampler.engine.name == NATIVE.name
    assert found["safe"] == found["off"]


def test_the_default_device_is_not_where_the_kernels_write():
    model, x = randomized(Residual()), torch.randn(2, 3, 8, 8)
    expected = model(x)
    with torch.device("meta"):
        assert gap(NATIVE.build(model, torch.float32, x)(x), expected) < CLOSE / 4


def test_weights_are_not_copied_where_memory_is_short(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10_000))
    with pytest.raises(RuntimeError, match="cpus_per_worker"):
        NATIVE.build(Residual(), torch.float32, torch.randn(2, 3, 8, 8))


@pytest.fixture
def always_native(monkeypatch):
    monkeypatch.setattr(tuning, "GAIN", 0)
    monkeypatch.setitem(REWRITES, "cpu", [NATIVE])


def reads_a_part_for_large_inputs(body, x):
    return body(x[:, 0]) + (body[0].bias if x.max() > 50 else 0)


def gives_nan_once_rewritten(body, x):
    return body(x[:, 0]) * (torch.nan if x.max() > 50 and hasattr(body, "graph") else 1)


@pytest.mark.parametrize("head", [reads_a_part_for_large_inputs, gives_nan_once_rewritten])
def test_a_rewrite_that_fails_in_a_rare_branch_changes_no_vote(head, always_native):
    model, found = randomized(Unwrapped(nn.Sequential(nn.Linear(4, 16)), head)), {}
    inputs = torch.zeros(2, 10, 4)
    inputs[1, 9] = 99
    read = reader(inputs)
    for setting in ("off", "safe"):
        sampler = Sampler(model, (10, 4), batch_size=50, tuning=setting)
        pieces = [Piece(index, 0, 0, 200) for index in range(2)]
        found[setting] = votes(sampler.sample(read, Gaussian(1.0), 0, pieces, 10**9))
    assert sampler.engine.name == NATIVE.name
    assert found["safe"] == found["off"]
    assert len(found["off"]) == 2


@pytest.mark.slow
def test_every_layer_of_a_diffusion_u_net_is_replaced():
    library = pytest.importorskip("diffusers")
    unet = library.UNet2DModel(
        block_out_channels=(16, 32),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
    )
    model = Unwrapped(unet, lambda unet, x: unet(x, 50).sample.flatten(1))
    layers = sum(isinstance(part, nn.Conv2d | nn.Linear) for part in model.modules())
    forward = rewritten(model, torch.randn(2, 3, 8, 8))
    assert sum(isinstance(part, FoldedConv | FoldedLinear) for part in forward.modules()) == layers


@pytest.mark.parametrize(
    ("command", "advice"), [("no-such-cc", "install gcc"), ("cc --no-such-flag", "set CC")]
)
def test_without_a_compiler_that_works_the_user_is_told(
    command, advice, always_native, monkeypatch
):
    monkeypatch.setenv("CC", command)
    monkeypatch.setattr(compiled, "library", compiled.library.__wrapped__)
    sampler = Sampler(randomized(Residual()), (3, 8, 8))
    sampler.tune(torch.rand(192), Gaussian(1.0), 10**9)
    assert not sampler.engine.is_rewritten
    assert advice in sampler.engine.advice

import copy
import dataclasses

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.ao.quantization import quantize_dynamic

from raycert.errors import InputError
from raycert.sampling.models import fresh_classifier, load_classifier, state_digest
from raycert.sampling.models.architectures import DnCNN
from raycert.sweep.model import Model

X = torch.tensor([[-3.0, 0.5, 9.0]])
RETURNS = """
import types
class Returns(nn.Module):
    def __init__(self, make): super().__init__(); self.make = make
    def forward(self, x): return self.make(x)
"""


def test_the_order_is_clamp_denoise_normalise_classify(load, builder):
    classifier = load(
        (3,),
        bounds=(-1, 2),
        clamp=True,
        denoiser={
            "build": builder("Returns(lambda x: x * args['s'])", RETURNS),
            "args": {"s": "{std}"},
        },
        normalize={"mean": [1, 0, 0], "std": 0.5},
        build=builder("Returns(lambda x: x + 100)", RETURNS),
    )
    for module in (classifier, torch.fx.symbolic_trace(copy.deepcopy(classifier))):
        x = X.clone().requires_grad_()
        assert module(x).tolist() == [[97.5, 100.25, 101]]
        assert torch.autograd.grad(module(x).sum(), x)[0].tolist() == [[0, 0.5, 0]]


@pytest.mark.parametrize(
    "output", ["x", "(x, None)", "[x]", "{'logits': x}", "types.SimpleNamespace(logits=x)"]
)
def test_logits_are_found_and_nothing_is_clamped_by_default(load, builder, output):
    classifier = load((3,), build=builder(f"Returns(lambda x: {output})", RETURNS))
    assert torch.equal(classifier(X), X)
    assert torch.equal(torch.fx.symbolic_trace(classifier)(X), X)


def test_an_output_without_logits_is_refused(load, builder):
    with pytest.raises(InputError, match="returned a dict"):
        load((3,), build=builder("Returns(lambda x: {'out': x})", RETURNS))(X)


def test_eval_mode_and_float32_are_forced(load, builder):
    stubborn = "class Stubborn(nn.Dropout):\n    def train(self, mode=True): return self"
    build = builder("nn.Sequential(nn.Linear(3, 99), Stubborn()).double()", stubborn)
    classifier = load((3,), build=build)
    assert torch.equal(classifier(X), classifier(X))


def test_a_builder_is_seeded_apart_from_its_caller(load, builder):
    build, digests = builder("nn.Linear(3, 2)"), set()
    for seed in (1, 2):
        before = torch.manual_seed(seed).get_state()
        digests.add(state_digest(load((3,), build=build)))
        assert torch.equal(torch.get_rng_state(), before)
    assert len(digests) == 1


def test_the_state_digest_follows_every_tensor_but_not_its_memory_format():
    module = nn.Sequential(nn.Conv2d(2, 2, 2), nn.BatchNorm2d(2))
    module.register_buffer("hidden", torch.zeros(1, dtype=torch.bfloat16), persistent=False)
    module[0].loose, module[0].listed = torch.zeros(()), [{"a": np.zeros(2)}]
    seen = {state_digest(module), state_digest(module.to(memory_format=torch.channels_last))}
    assert len(seen) == 1
    for tensor in (module[0].weight, module[1].running_var, module.hidden, module[0].loose):
        tensor.data += 1
        seen.add(state_digest(module))
    module[0].listed[0]["a"] += 1
    assert len({*seen, state_digest(module)}) == 6


@pytest.mark.filterwarnings("ignore")  # torch is retiring both
@pytest.mark.parametrize(
    "pack",
    [lambda net: torch.jit.freeze(torch.jit.script(net)), torch.jit.script, quantize_dynamic],
)
def test_the_state_digest_sees_weights_that_are_packed_away(pack):
    def digest(seed):
        torch.manual_seed(seed)
        return state_digest(pack(nn.Sequential(nn.Linear(4, 2)).eval()))

    assert digest(1) == digest(1) != digest(2)


def test_files_that_change_after_planning_are_refused(cell_of, builder, tmp_path):
    weights, build = tmp_path / "weights.pt", builder("nn.Linear(3, 2)")
    torch.save(nn.Linear(3, 2).state_dict(), weights)
    cell = cell_of((3,), build=build, weights=weights, normalize="none")
    load_classifier(cell)
    torch.save(nn.Linear(3, 2).state_dict(), weights)
    with pytest.raises(InputError, match=r"weights\.pt has changed"):
        load_classifier(cell)
    cell = cell_of((3,), build=build, weights=weights, normalize="none")
    (tmp_path / "net0.py").write_text("raise AssertionError('the edited file was run')")
    with pytest.raises(InputError, match=r"net0\.py:build has changed"):
        load_classifier(cell)


def test_weights_that_a_builder_loads_itself_are_checked_too(cell_of, builder, tmp_path):
    torch.save(nn.Linear(3, 2), path := tmp_path / "own.pt")
    cell = cell_of((3,), build=builder(f"torch.load({str(path)!r}, weights_only=False)"))
    cell = dataclasses.replace(cell, state=state_digest(load_classifier(cell)))
    load_classifier(cell)
    torch.save(nn.Linear(3, 2), path)
    with pytest.raises(InputError, match="gave other weights"):
        load_classifier(cell)


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        ("cifar_resnet20", (1, 28, 28)),
        ("lenet", (3, 28, 28)),
        ("torchvision:squeezenet1_1", (3, 32, 32)),
        ("torchvision:mnasnet0_5", (3, 32, 32)),  # it refuses a state dict without its version
        ("timm:test_resnet", (3, 32, 32)),
    ],
)
def test_what_is_trained_loads_again_without_arguments(load, tmp_path, build, shape):
    keys = {"build": build, "weights": tmp_path / "w.pt", "normalize": {"mean": 0.5, "std": 0.2}}
    fresh = fresh_classifier(Model(**keys), shape, (0, 1), num_classes=7, seed=3)
    x = torch.rand(2, *shape)
    fresh(x).sum().backward()
    assert all(parameter.grad is not None for parameter in fresh.parameters())
    torch.save(dict(fresh.network.state_dict()), keys["weights"])
    logits = load(shape, **keys)(x)
    assert logits.shape == (2, 7)
    assert torch.equal(logits, fresh.eval()(x))


def test_a_denoiser_and_a_classifier_each_load_their_own_file(load, builder, tmp_path):
    denoiser, head = DnCNN(1, depth=3, width=4).eval(), nn.Linear(16, 2)
    torch.save({"state_dict": nn.DataParallel(denoiser).state_dict()}, tmp_path / "0.25.pt")
    torch.save(head.state_dict(), tmp_path / "head.pt")
    classifier = load(
        (1, 4, 4),
        build=builder("nn.Sequential(nn.Flatten(), nn.Linear(16, 2))"),
        weights=tmp_path / "head.pt",
        normalize="mnist",
        denoiser={
            "build": "dncnn",
            "args": {"depth": 3, "width": 4},
            "weights": tmp_path / "{std:.2f}.pt",
        },
    )
    x = torch.rand(3, 1, 4, 4)
    torch.testing.assert_close(classifier(x), head((denoiser(x).flatten(1) - 0.1307) / 0.3081))


def test_torchvisions_own_weights_bring_their_normaliser(load, monkeypatch):
    truth = torchvision.models.squeezenet1_1().eval()
    monkeypatch.setattr(
        torchvision.models.WeightsEnum, "get_state_dict", lambda *args, **keys: truth.state_dict()
    )
    classifier = load(build="torchvision:squeezenet1_1", args={"weights": "DEFAULT"})
    x = torch.rand(2, 3, 32, 32)
    normalize = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    torch.testing.assert_close(classifier(x), truth(normalize(x)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"build": "cifar_resnet20"}, "would be random: add 'weights'"),
        ({"build": "torchvision:resnet18"}, "would be random"),
        ({"build": "timm:resnet18", "args": {"pretrained": False}}, "would be random"),
        ({"build": "torch.nn:Flatten", "denoiser": {"build": "dncnn"}}, "dncnn has no weights"),
        ({"build": "torchvision:resnet_50"}, "did you mean 'resnet50'"),
        ({"build": "timm:resnet_18.a1_in1k"}, "did you mean 'resnet18'"),
        ({"build": "torch.nn:Linear", "args": {"width": 3}}, "unexpected keyword argument 'width'"),
        ({"build": "json:JSONDecoder"}, "returned a JSONDecoder: return a torch.nn.Module"),
        (
            {"build": "torch.nn:Flatten", "normalize": "cifar10", "shape": (1, 8, 8)},
            "3 values for its mean.* 1 channels",
        ),
        (
            {"build": "lenet", "weights": __file__, "normalize": "none", "shape": (784,)},
            "takes images",
        ),
    ],
)
def test_nonsense_is_refused(load, model, message):
    with pytest.raises(InputError, match=message):
        load(**model)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_builders_private_modules_can_be_compiled_and_scripted(load, builder, tmp_path):
    (tmp_path / "layers.py").write_text(
        "import torch\nSCALE = 2\n"
        "@torch.jit.script\ndef shift(x: torch.Tensor): return x + 1\n"
        "class Net(torch.nn.Module):\n"
        "    def forward(self, x): return shift(x) * max(SCALE, len(x))\n"
    )
    classifier = load((3,), build=builder("layers.Net()", "import layers"))
    compiled = torch.compile(classifier, backend="eager", fullgraph=True)
    assert compiled(X).tolist() == [[-4, 3, 20]]

import argparse
import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from raycert.errors import InputError

NET = "nn.Sequential(nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(4, 5))"
SHAPE = (3, 2, 2)
X = torch.rand(6, *SHAPE, generator=torch.Generator().manual_seed(0))
MEAN, STD = torch.tensor([[0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]]).view(2, 3, 1, 1)


@pytest.fixture
def net():
    torch.manual_seed(1)
    network = eval(NET)
    network(X)  # moves the running statistics
    return network.eval()


@pytest.fixture
def reload(tmp_path, load, builder):
    def from_saved(saved, save=torch.save, build=NET, normalize="none", **keys):
        save(saved, tmp_path / "weights")
        weights = tmp_path / "weights"
        return load(SHAPE, build=builder(build), weights=weights, normalize=normalize, **keys)

    return from_saved


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def cohen(state):
    optimizer = torch.optim.SGD([torch.zeros(2, requires_grad=True)], 0.1).state_dict()
    return {"epoch": 90, "arch": "net", "state_dict": state, "optimizer": optimizer}


@pytest.mark.parametrize("prefix", ["", "1.", "1.module.", "module.", "model._orig_mod.net."])
@pytest.mark.parametrize(
    ("wrap", "save"),
    [
        (dict, torch.save),
        (dict, safetensors.torch.save_file),
        (cohen, torch.save),
        (cohen, lambda *args: torch.save(*args, _use_new_zipfile_serialization=False)),
        (
            lambda state: {"net": state, "rng": torch.ones(3), "top": {"1": torch.ones(())}},
            torch.save,
        ),
        (
            lambda state: {
                "model": state,
                "args": argparse.Namespace(out=pathlib.Path("runs"), lr=0.1),
                "accuracy": np.float64(0.9),
                "history": np.ones(3),
            },
            torch.save,
        ),
    ],
)
def test_every_wrapping_gives_the_saved_network(reload, net, prefix, wrap, save):
    assert torch.equal(reload(wrap(under(prefix, net.state_dict())), save)(X), net(X))


@pytest.mark.parametrize(
    "build",
    [
        f"nn.DataParallel({NET})",
        f"torch.compile({NET}, backend='eager')",
        f"nn.Sequential(nn.Identity(), nn.DataParallel({NET}))",
    ],
)
def test_the_builders_own_wrappers_do_not_matter(reload, net, build):
    classifier = reload(net.state_dict(), build=build)
    assert torch.equal(classifier(X), net(X))
    assert type(classifier.network) is nn.Sequential
    assert not any(isinstance(part, nn.DataParallel) for part in classifier.modules())


def test_old_and_half_precision_checkpoints_load_as_float32(reload, net):
    state = {key: value.half() for key, value in net.state_dict().items() if value.ndim}
    assert torch.equal(reload(state)(X), net.half().float()(X))


def rs4a(net):
    norm = {"norm.module.mu": MEAN, "norm.module.log_sig": STD.log()}
    return norm | under("model.module.", net.state_dict())


@pytest.mark.parametrize("normalize", ["none", "cifar10"])
def test_a_saved_normaliser_is_applied_exactly_once(reload, net, normalize):
    for saved in (rs4a(net), {"0.mean": MEAN, "0.std": STD} | under("1.", net.state_dict())):
        torch.testing.assert_close(reload(saved, normalize=normalize)(X), net((X - MEAN) / STD))


def test_a_saved_normaliser_that_the_sweep_contradicts_is_refused(reload, net):
    with pytest.raises(InputError, match=r"its own normaliser \(mean 0.4914, 0.4822, 0.4465; std"):
        reload(rs4a(net), normalize="imagenet")


def test_of_several_state_dicts_the_user_chooses(reload, net):
    saved = {"model": eval(NET).state_dict(), "ema": net.state_dict()}
    assert torch.equal(reload(saved, entry="ema")(X), net(X))
    for keys in ({}, {"entry": "best"}):
        with pytest.raises(InputError, match="set 'entry' to one of model, ema"):
            reload(saved, **keys)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m.3.bias": None}, r"\(only in the network: 3\.bias\)"),
        ({"m.head.bias": torch.ones(2)}, r"\(only in the file: m\.head\.bias\)"),
        ({"norm.mu": MEAN}, r"only in the file: norm\.mu"),
        ({"norm.mu": MEAN, "norm.log_sig": STD, "t": STD}, "only in the file: norm.mu, norm.log"),
        ({"norm.mean": MEAN, "norm.std": STD * 0}, "normaliser .* is unusable"),
        ({"module.m.3.bias": torch.ones(5)}, r"only in the file: m\.3\.bias"),
        ({"m.3.bias": torch.ones(7)}, r"3\.bias is \(7,\) in the file and \(5,\) in the network"),
        ({"m.3.bias": torch.full((5,), torch.nan)}, r"m\.3\.bias in .* holds NaN"),
    ],
)
def test_a_mismatch_names_the_keys(reload, net, change, message):
    saved = under("m.", net.state_dict()) | change
    with pytest.raises(InputError, match=message):
        reload({key: value for key, value in saved.items() if value is not None})


def test_a_pickle_runs_nothing_unless_allowed_by_name(reload, net, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for saved in (net, {"state_dict": net.state_dict(), "extra": MakesFolder()}):
        with pytest.raises(InputError, match="allow_pickle: true"):
            reload(saved)
    assert not (tmp_path / "ran").exists()
    assert torch.equal(reload(net, allow_pickle=True)(X), net(X))


@pytest.mark.slow
def test_a_module_that_a_training_script_pickled_finds_its_classes(load, tmp_path):
    (tmp_path / "layers.py").write_text("import torch\nclass Head(torch.nn.Linear): ...")
    (tmp_path / "train.py").write_text(
        "import torch, layers\n"
        "class Net(torch.nn.Sequential):\n"
        "    def __init__(self): super().__init__(layers.Head(2, 2, bias=False))\n"
        "if __name__ == '__main__':\n"
        "    torch.nn.init.eye_((net := Net())[0].weight)\n"
        "    torch.save(net, 'net.pt')\n"
    )
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, check=True)
    keys = {"weights": tmp_path / "net.pt", "normalize": "none", "allow_pickle": True}
    classifier = load((2,), build=f"{tmp_path}/train.py:Net", **keys)
    assert classifier(torch.tensor([[3.0, 4]])).tolist() == [[3, 4]]
    with pytest.raises(InputError, match="needs code that is not here"):
        load((1, 28, 28), build="lenet", **keys)


def cut_short(saved, path):
    torch.save(saved, path)
    path.write_bytes(path.read_bytes()[:-200])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("save", "message"),
    [
        (cut_short, "is damaged"),
        (lambda _, path: path.write_text(""), "is damaged"),
        (lambda _, path: path.write_text("version https://git-lfs.github.com/spec/v1"), "lfs pull"),
        (lambda _, path: torch.save({"epoch": 3}, path), "holds no weights"),
        (lambda _, path: torch.jit.script(nn.Linear(1, 1)).save(str(path)), "TorchScript"),
    ],
)
def test_a_file_without_weights_is_explained(reload, net, save, message):
    with pytest.raises(InputError, match=message):
        reload(net.state_dict(), save)


@pytest.mark.parametrize(
    ("wrap", "entry"),
    [
        (lambda state: state, "."),
        (lambda state: {"model": {"state_dict": state}}, "model.state_dict"),
    ],
)
def test_averaged_weights_beside_the_others_are_not_picked_unasked(net, reload, wrap, entry):
    saved = {**wrap(net.state_dict()), "ema": eval(NET).state_dict()}
    with pytest.raises(InputError, match="several sets of weights"):
        reload(saved)
    assert torch.equal(reload(saved, entry=entry)(X), net(X))


def test_a_normaliser_beside_the_entry_is_applied(net, reload):
    saved = {"state_dict": net.state_dict(), "mean": MEAN, "std": STD, "losses": torch.ones(3)}
    assert torch.allclose(reload(saved)(X), net((X - MEAN) / STD))


def test_a_layers_own_mean_and_std_are_no_normaliser(net, reload):
    saved = net.state_dict() | {"3.calibration.mean": MEAN, "3.calibration.std": STD}
    with pytest.raises(InputError, match=r"only in the file: 3\.calibration"):
        reload(saved)


@pytest.mark.parametrize(
    ("extra", "patterns"),
    [
        ({"criterion.weight": torch.ones(5), "criterion.inner.bias": torch.ones(5)}, "criterion.*"),
        ({"m.total_ops": torch.zeros(1), "m.0.total_ops": torch.zeros(1)}, "*total_ops"),
        ({"n_averaged": torch.tensor(7)}, "*n_averaged"),
    ],
)
def test_tensors_that_inference_never_uses_load_with_the_keys_that_are_suggested(
    reload, net, extra, patterns
):
    saved = under("m.", net.state_dict()) | extra
    with pytest.raises(InputError) as refusal:
        reload(saved)
    assert f"""'ignore_keys: ["{patterns}"]'""" in str(refusal.value)
    assert torch.equal(reload(saved, ignore_keys=patterns)(X), net(X))


def test_the_further_layers_of_a_deeper_network_are_not_for_ignoring(reload, net):
    with pytest.raises(InputError, match="has more layers") as refusal:
        reload(net.state_dict() | under("4.", nn.Linear(5, 5).state_dict()))
    assert "ignore_keys" not in str(refusal.value)


def test_ignoring_a_tensor_that_the_network_has_is_refused(reload, net):
    with pytest.raises(InputError, match=r"only in the network: 3\.weight") as refusal:
        reload(net.state_dict(), ignore_keys="3.*")
    assert "ignore_keys" not in str(refusal.value)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: [state, {"epoch": 7}],
        lambda state: {"saved": (3, state)},
        lambda state: {"model": state, "best": dict(state)},
        lambda state: {"model": state, "history": [{"epoch": 1, "accuracies": torch.ones(2)}]},
        lambda state: under("net.", state) | under("attack.net.", state),
    ],
)
def test_weights_in_a_list_or_saved_twice_are_found(reload, net, wrap):
    assert torch.equal(reload(wrap(net.state_dict()))(X), net(X))


def test_of_two_networks_that_differ_the_user_chooses(reload, net):
    other = eval(NET).state_dict()
    with pytest.raises(InputError, match="set 'entry' to one of 0, 1"):
        reload([other, net.state_dict()])
    assert torch.equal(reload([other, net.state_dict()], entry=1)(X), net(X))
    both = under("student.", other) | under("teacher.", net.state_dict())
    with pytest.raises(InputError, match="only in the file: teacher"):
        reload(both)
    assert torch.equal(reload(both, ignore_keys="student.*")(X), net(X))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_newer_pickle_protocol_is_named(reload, net, zipped):
    def save(saved, path):
        torch.save(saved, path, pickle_protocol=4, _use_new_zipfile_serialization=zipped)

    with pytest.raises(InputError, match=r"pickle protocol 4.*allow_pickle"):
        reload(net.state_dict(), save)
    assert torch.equal(reload(net.state_dict(), save, allow_pickle=True)(X), net(X))


@pytest.mark.filterwarnings("ignore")  # torch is retiring it
def test_a_quantised_checkpoint_loads_into_a_quantised_network_alone(reload):
    plain = "nn.Sequential(nn.Flatten(), nn.Linear(12, 5))"
    build = f"torch.ao.quantization.quantize_dynamic({plain})"
    quantised = eval(build)
    assert torch.equal(reload(quantised.state_dict(), build=build)(X), quantised(X))
    with pytest.raises(InputError, match="it is quantised"):
        reload(quantised.state_dict(), build=plain)

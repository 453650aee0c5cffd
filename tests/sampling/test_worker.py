from dataclasses import replace

import numpy as np
import pytest
import torch

from raycert.data import open_dataset
from raycert.sampling import worker as worker_module
from raycert.sampling.worker import Worker
from raycert.sweep.expand import cells
from raycert.sweep.sweep import Sweep
from raycert.work import CellError, Identify, Piece, Probe, Unit
from tests.sampling.toys import on_each_device, votes

BUILDERS = """
import torch
from torch import nn
from torch.nn import functional


def linear(classes=3):
    return nn.Linear(4, classes)


class Subsample(nn.Module):
    def forward(self, x):
        return functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, x.size(1) // 2, x.size(1) // 2))


def padded_resnet20():
    from raycert.sampling.models.architectures import ARCHITECTURES

    model = ARCHITECTURES["cifar_resnet20"]()
    model.layer2[0].downsample = model.layer3[0].downsample = Subsample()
    model.linear = model._modules.pop("fc")
    model.fc = model.linear.forward
    return model
"""
PIECES = (Piece(0, 0, 0, 20), Piece(0, 1, 0, 1500), Piece(2, 1, 0, 300))


@pytest.fixture
def make_cells(tmp_path):
    (tmp_path / "builders.py").write_text(BUILDERS)
    np.savez(tmp_path / "data.npz", x=np.random.default_rng(0).random((3, 4)), y=[2, 0, 1])

    def make(data=tmp_path / "data.npz", sigma=1.0, seed=0, build="builders.py:linear", **model):
        sweep = Sweep(
            output=str(tmp_path / "run"),
            dataset={"path": str(data)},
            models={"m": {"build": str(tmp_path / build) if ".py" in build else build, **model}},
            noise={"measure": "gaussian", "sigma": sigma},
            sampling={"seed": seed},
        )
        return cells(sweep, open_dataset(sweep.dataset).shape)

    return make


@on_each_device
def test_any_worker_gives_the_same_votes_in_any_order(make_cells, device):
    [cell], [other] = make_cells(), make_cells(seed=1)
    state = torch.get_rng_state()
    together = Worker(device, None).run(Unit(cell, PIECES, 0))
    worker, apart = Worker(device, 33), {}
    for piece in reversed(PIECES):
        apart |= votes(worker.run(Unit(cell, (piece,), 0)))
    assert votes(together) == apart
    assert [(t.label, sum(t.counts)) for t in together.tallies] == [(2, 20), (2, 1500), (1, 300)]
    assert votes(worker.run(Unit(other, PIECES, 0))) != apart
    assert torch.equal(state, torch.get_rng_state())


def test_the_classifier_and_dataset_are_loaded_only_when_they_change(make_cells, monkeypatch):
    loads = []
    for name in ("load_classifier", "open_dataset"):
        load = getattr(worker_module, name)
        monkeypatch.setattr(worker_module, name, lambda x, f=load, n=name: loads.append(n) or f(x))
    worker = Worker("cpu", None)
    todo = [*make_cells(sigma=[0.5, 1.0]), *make_cells(args={"classes": 7})]
    assert [worker.run(Probe(cell, (0, 1), 0)).num_classes for cell in todo] == [3, 3, 7]
    assert loads == ["open_dataset", "load_classifier", "load_classifier"]


def test_identify_names_the_weights_that_sampling_then_insists_on(make_cells):
    [cell], [other] = make_cells(), make_cells(args={"classes": 4})
    worker = Worker("cpu", None)
    state, other_state = (worker.run(Identify(each)).state for each in (cell, other))
    assert worker.run(Unit(replace(cell, state=state), PIECES, 0)).tallies
    with pytest.raises(CellError, match="other weights"):
        worker.run(Unit(replace(cell, state=other_state), PIECES, 0))


@pytest.mark.parametrize("name", ["data.npz", "builders.py"])
def test_a_missing_file_fails_the_cell(make_cells, tmp_path, name):
    [cell] = make_cells()
    (tmp_path / name).unlink()
    with pytest.raises(CellError, match=name):
        Worker("cpu", None).run(Unit(cell, PIECES, 0))


@pytest.fixture
def probe_cifar(make_cells, shared_data):
    def probe(weights, **model):
        data, weights = shared_data / "cifar10_test_first1000.npz", shared_data / "models" / weights
        [cell] = make_cells(data, 0.25, weights=str(weights), **model)
        return Worker("cpu", None).run(Probe(cell, tuple(range(100)), 0))

    return probe


def test_a_model_trained_with_noise_passes_unless_its_normaliser_is_wrong(probe_cifar):
    weights, build = "resnet20_noise_0.25.pth.tar", "cifar_resnet20"
    right = probe_cifar(weights, build=build, normalize="cifar10")
    assert right.warnings == ()
    assert right.noisy_accuracy == pytest.approx(0.73, abs=0.1)
    wrong = probe_cifar(weights, build=build, normalize="none")
    assert any("check 'normalize'" in warning for warning in wrong.warnings)


def test_a_model_trained_without_noise_is_warned_of(probe_cifar):
    build = "builders.py:padded_resnet20"
    found = probe_cifar("resnet20_clean.th", build=build, normalize="imagenet")
    assert found.clean_accuracy == pytest.approx(0.915, abs=0.05)
    assert "probably not trained for this noise" in found.warnings[0]

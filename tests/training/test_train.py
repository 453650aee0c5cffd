import os
from concurrent.futures import ThreadPoolExecutor

import filelock
import numpy as np
import pytest
import safetensors.torch
import torch

from raycert import open_run
from raycert.newfile import write_new
from raycert.sweep.reader import read_sweep
from raycert.training import checkpoints, examples
from raycert.training.fitting import _shifted_and_mirrored
from tests.runs import raycert

pytestmark = pytest.mark.slow

MODEL = """
import pathlib, torch
from torch import nn

class Witness(nn.Linear):
    '''Keeps, among its weights, how far its training inputs strayed in a feature that is 0.5.'''

    def __init__(self, outputs=2, intrude=None):
        super().__init__(4, outputs)
        self.register_buffer("strays", torch.zeros(3))  # count, sum of squares, largest
        if intrude:
            pathlib.Path(intrude).write_text("theirs")

    def forward(self, x):
        if self.training:
            stray = (x[:, 3] - 0.5).abs()
            self.strays[0] += len(x)
            self.strays[1] += stray.square().sum()
            self.strays[2] = self.strays[2].maximum(stray.max())
        return super().forward(x)
"""
SWEEP = """
output: run
dataset: {path: test.npz}
models:
  net: {build: "model.py:Witness", weights: "made/{measure}.pt", normalize: none}
noise: [{measure: gaussian, sigma: 0.1}, {measure: uniform_linf, r: 0.3}]
sampling: {n: 100}
train: {dataset: {path: train.npz}, epochs: 4, batch_size: 32}
"""


def blobs(count, seed):
    generator = np.random.default_rng(seed)
    y = np.arange(count) % 2
    x = 0.1 + 0.6 * y[:, None] + 0.2 * generator.random((count, 4))
    x[:, 3] = 0.5
    return {"x": x.astype(np.float32), "y": y}


@pytest.fixture
def write(tmp_path):
    """Write the sweep, with some of its text replaced."""
    np.savez(tmp_path / "train.npz", **blobs(513, 0))
    np.savez(tmp_path / "test.npz", **blobs(200, 1))
    (tmp_path / "model.py").write_text(MODEL)

    def write(*changes):
        text = SWEEP
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "sweep.yaml").write_text(text)
        return tmp_path / "sweep.yaml"

    return write


def made(folder):
    return {file.name: file.read_bytes() for file in folder.glob("made/*")}


def strays(path):
    count, squares, largest = torch.load(path)["strays"].tolist()
    return count, (squares / count) ** 0.5, largest


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_checkpoint_is_trained_under_its_noise_and_certifies(write, tmp_path, device):
    sweep = write(("sampling", f"resources: {{gpus_per_worker: {int(device != 'cpu')}}}\nsampling"))
    result = raycert("train", sweep)
    gaussian, cube = tmp_path / "made/gaussian.pt", tmp_path / "made/uniform_linf.pt"
    assert (result.exit_code, result.stdout.splitlines()) == (0, [str(gaussian), str(cube)])
    assert f"({device}" in result.stderr
    assert "epoch 4/4" in result.stderr
    assert strays(gaussian)[:2] == (4 * 513, pytest.approx(0.1, rel=0.06))
    assert strays(cube)[1:] == pytest.approx((0.3 / 3**0.5, 0.3), rel=0.04)
    (tmp_path / "train.npz").unlink()  # certifying does without it
    assert raycert("submit", sweep, "--inline").exit_code == 0
    table = open_run(tmp_path / "run").accuracy.to_pandas()
    assert table[table.radius == 0].certified_accuracy.min() > 0.95


def test_only_what_is_missing_is_made_and_it_comes_out_the_same(write, tmp_path, monkeypatch):
    raycert("train", write())
    first = made(tmp_path)
    (tmp_path / "made/gaussian.pt").write_text("mine")
    (tmp_path / "made/uniform_linf.pt").unlink()
    monkeypatch.setattr(examples, "MOST_BYTES_HELD", 0)  # a set too large to hold
    assert raycert("train", write()).exit_code == 0
    assert made(tmp_path) == first | {"gaussian.pt": b"mine"}
    again = raycert("train", write())
    assert (again.exit_code, again.stdout) == (0, "")
    assert "Nothing to train" in again.stderr


def test_a_file_that_several_measures_share_is_trained_under_all(write, tmp_path):
    raycert("train", write(("{measure}.pt", "one.safetensors")))
    count, squares, _ = safetensors.torch.load_file(tmp_path / "made/one.safetensors")["strays"]
    assert squares / count == pytest.approx((0.1**2 + 0.3**2 / 3) / 2, rel=0.08)


def test_a_file_that_appears_during_training_is_kept(write, tmp_path):
    intruder = f"none, args: {{intrude: '{tmp_path}/made/one.pt'}}"
    result = raycert("train", write(("{measure}", "one"), ("none", intruder)))
    assert (result.exit_code, result.stdout) == (0, "")
    assert made(tmp_path) == {"one.pt": b"theirs"}


def test_it_leaves_a_checkpoint_to_the_process_that_is_making_it(write, tmp_path):
    (tmp_path / "made").mkdir()
    training = checkpoints.train(read_sweep(write(), lambda *_: True))
    with ThreadPoolExecutor(1) as pool:
        with filelock.FileLock(tmp_path / "made/.gaussian.pt.lock"):
            assert next(training).name == "uniform_linf.pt"
            rest = pool.submit(list, training)
            (tmp_path / "made/gaussian.pt").write_text("theirs")
        assert rest.result() == []
    assert made(tmp_path).keys() == {"gaussian.pt", "uniform_linf.pt"}
    assert made(tmp_path)["gaussian.pt"] == b"theirs"


@pytest.mark.parametrize("has_links", [True, False])
def test_a_new_file_is_whole_or_absent_and_replaces_nothing(tmp_path, monkeypatch, has_links):
    def fail(*_):
        raise OSError

    if not has_links:
        monkeypatch.setattr(os, "link", fail)
    assert [write_new(tmp_path / "a", text) for text in (b"first", b"second")] == [True, False]
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError):  # noqa: PT011
        write_new(tmp_path / "b", b"never")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a", b"first")]


OTHER = '  other: {build: "model.py:Witness", weights: made/gaussian.pt, normalize: mnist}\nnoise'


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("train.npz", "test.npz"), "train.dataset: it holds 200 of the 200 examples"),
        (("train.npz", "test.npz, start: 150"), "it holds 50 of the 200 examples"),
        (("train.npz", "absent.npz"), "absent.npz does not exist"),
        (("train.npz", "train.npz, evry: 2"), "train.dataset.evry: is not a key here"),
        (("train.npz", "train.npz, bounds: [0, 2]"), "make them alike"),
        (("dataset: {path: train.npz}, ", ""), "say what to train on"),
        (("epochs: 4", "augment: true"), "train.augment: moves images"),
        (("epochs: 4", "learning_rate: 1e30"), "lower 'train.learning_rate'"),
        (("none", "none, args: {outputs: 1}"), "not a score for each class"),
        (("none", "none, args: {width: 1}"), "correct the builder or its 'args'"),
        (("none", "none, denoiser: {build: dncnn, weights: d.pt}"), "only classifiers are trained"),
        (("{measure}", "{sigma}"), "only {measure}, {scale} and {std} are filled in"),
        (("\nnoise", f"\n{OTHER}"), "is also the file of 'net'"),
    ],
)
def test_mistakes_are_refused_and_leave_no_checkpoint(write, tmp_path, change, message):
    result = raycert("train", write(change))
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.glob("made/[!.]*"))


def test_a_stray_copy_of_a_certified_example_is_left_out(write, tmp_path):
    train, test = blobs(513, 0), blobs(200, 1)
    train["x"][0] = test["x"][0]
    np.savez(tmp_path / "train.npz", **train)
    assert "as copies of certified ones: 1" in raycert("train", write()).stderr
    assert strays(tmp_path / "made/gaussian.pt")[0] == 4 * 512


def test_a_named_set_trains_a_built_in_network_on_its_training_split(tmp_path):
    generator = np.random.default_rng(0)
    for stem, count in (("train", 33), ("t10k", 5)):
        for name, shape, top in (
            ("images-idx3", (count, 28, 28), 256),
            ("labels-idx1", (count,), 3),
        ):
            header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
            values = generator.integers(top, size=shape, dtype=np.uint8)
            (tmp_path / f"{stem}-{name}-ubyte").write_bytes(header + values.tobytes())
    (sweep := tmp_path / "sweep.yaml").write_text("""
        output: run
        dataset: {name: mnist, root: ., every: 2}
        models: {net: {build: cifar_resnet20, weights: net.pth.tar, entry: ema, normalize: mnist}}
        noise: {measure: laplace, std: 0.25}
        sampling: {n: 10, n0: 2}
        train: {epochs: 1, batch_size: 32, augment: true}
    """)
    assert "on 33 examples" in raycert("train", sweep).stderr
    assert raycert("submit", sweep, "--inline").exit_code == 0
    assert open_run(tmp_path / "run").cells["num_classes"].to_pylist() == [3]


def test_augmentation_gives_every_shift_and_mirror_image_and_nothing_else():
    image = torch.arange(1.0, 161).view(2, 8, 10)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)], constant_values=-1)
    crops = [padded[:, down : down + 8, right : right + 10] for down, right in np.ndindex(3, 3)]
    expected = {crop[:, :, ::way].tobytes() for crop in crops for way in (1, -1)}
    torch.manual_seed(0)
    found = _shifted_and_mirrored(image.expand(300, 2, 8, 10), -1)
    assert {one.numpy().tobytes() for one in found} == expected

import gzip
import os
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import Image
from torchvision import datasets, transforms

from raycert.data import describe, open_dataset
from raycert.errors import InputError, RaycertError
from raycert.sweep.dataset import Dataset

DEBIAN = Path("/usr/share/datasets/fashion-mnist")
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 3072), dtype=np.uint8)


def assert_same(examples, truth, indices):
    assert examples.size == len(truth)
    for index in indices:
        image, label = truth[index]
        np.testing.assert_array_equal(examples.read(index).x, transforms.ToTensor()(image).numpy())
        assert examples.read(index).label == label


def put_idx(folder, stem):
    folder.mkdir(parents=True, exist_ok=True)
    images = struct.pack(">4i", 2051, 4, 28, 28) + PIXELS[:, :784].tobytes()
    (folder / f"{stem}-images-idx3-ubyte").write_bytes(images)
    (folder / f"{stem}-labels-idx1-ubyte").write_bytes(struct.pack(">2i4B", 2049, 4, 3, 1, 4, 1))


def python2_batch(label_key, labels):
    """A pickle with the opcodes of the published files, which Python 2 wrote."""

    def text(value):
        return b"T" + struct.pack("<i", len(value)) + value

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\0K\1\x87R(K\3" + text(b"|")
    dtype += b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + text(b"b")
    array += b"\x87R(K\1K\4M\0\x0c\x86" + dtype + b"\x89" + text(PIXELS.tobytes()) + b"tb"
    listed = b"](" + b"".join(b"K%c" % label for label in labels) + b"e"
    return b"\x80\2}(" + text(b"data") + array + text(label_key) + listed + b"u."


@pytest.mark.filterwarnings("ignore:dtype")  # torchvision's unpickling of Python 2 arrays
@pytest.mark.parametrize("split", ["test", "train"])
@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST", "CIFAR10", "CIFAR100", "SVHN"])
def test_each_set_reads_as_in_torchvision(tmp_path, monkeypatch, name, split):
    kind = getattr(datasets, name)
    if "MNIST" in name:
        for stem in ("train", "t10k"):
            put_idx(tmp_path / name / "raw", stem)
    elif "CIFAR" in name:
        (tmp_path / kind.base_folder).mkdir()
        for at, (file, _) in enumerate(kind.train_list + kind.test_list):
            batch = python2_batch(b"labels" if name == "CIFAR10" else b"fine_labels", [at, 9, 0, 2])
            (tmp_path / kind.base_folder / file).write_bytes(batch)
        monkeypatch.setattr(kind, "_load_meta", lambda self: None)
    else:
        content = {"X": PIXELS.reshape(32, 32, 3, 4), "y": np.array([[10], [1], [9], [2]], "u1")}
        scipy.io.savemat(tmp_path / kind.split_list[split][1], content)
    monkeypatch.setattr(kind, "_check_integrity", lambda self: True, raising=False)
    truth = kind(tmp_path, split if name == "SVHN" else split == "train")
    spec = Dataset(name=name, root=tmp_path, split=split)
    assert describe(spec) is None
    assert_same(open_dataset(spec), truth, range(len(truth)))


@pytest.mark.skipif(not DEBIAN.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist_gzipped_or_unpacked_in_either_layout(tmp_path):
    raw = tmp_path / "FashionMNIST/raw"
    put_idx(raw, "train")  # torchvision wants both splits
    for file in DEBIAN.glob("t10k*.gz"):
        (raw / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    truth = datasets.FashionMNIST(tmp_path, train=False)
    for root in (DEBIAN, raw, tmp_path):
        examples = open_dataset(Dataset(name="fashion_mnist", root=root))
        assert_same(examples, truth, [9999, 0, 4321])
    assert np.bincount(examples.survey(range(10_000))[0]).tolist() == [1000] * 10


def test_a_pickle_in_place_of_cifar_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "test_batch").write_bytes(pickle.dumps({b"data": MakesFolder()}))
    with pytest.raises(InputError, match=r"asks to run \w+\.mkdir"):
        open_dataset(Dataset(name="cifar10", root=tmp_path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>" * 20])
@pytest.mark.parametrize(
    ("name", "file"),
    [("mnist", "t10k-images-idx3-ubyte"), ("cifar100", "test"), ("svhn", "test_32x32.mat")],
)
def test_a_failed_download_is_named(tmp_path, name, file, content):
    put_idx(tmp_path, "t10k")
    (tmp_path / file).write_bytes(content)
    with pytest.raises(InputError, match=f"cannot read .*{file}"):
        open_dataset(Dataset(name=name, root=tmp_path))


def test_a_missing_set_is_described_and_fetched_only_on_request_and_once(tmp_path, monkeypatch):
    fetched = []

    def fetch(root, download, train):
        fetched.append((download, train))
        put_idx(Path(root, "MNIST/raw"), "t10k")

    monkeypatch.setattr(datasets, "MNIST", fetch)
    spec = Dataset(name="mnist", root=tmp_path / "new", resize=32)
    assert describe(spec) == (10_000, (1, 32, 32))
    with pytest.raises(InputError, match=r"does not hold mnist \(t10k-images"):
        open_dataset(spec)
    assert not fetched
    for _ in range(2):
        assert open_dataset(spec, download=True).shape == (1, 32, 32)
    assert fetched == [(True, False)]


def test_a_download_that_fails_says_what_to_put_where(tmp_path, monkeypatch):
    def fail(*args, **keys):
        raise OSError("no route")

    monkeypatch.setattr(datasets, "SVHN", fail)
    with pytest.raises(RaycertError, match=r"no route.*put test_32x32\.mat in"):
        open_dataset(Dataset(name="svhn", root=tmp_path), download=True)


def test_data_on_disk_is_read_without_torch_or_ray(tmp_path):
    put_idx(tmp_path, "t10k")
    np.savez(tmp_path / "a.npz", x=PIXELS, y=range(4))
    (tmp_path / "images/cat").mkdir(parents=True)
    Image.new("RGB", (4, 4)).save(tmp_path / "images/cat/0.png")
    script = """
import sys, pyarrow, pyarrow.parquet
from raycert.data import describe, open_dataset
from raycert.sweep.dataset import Dataset
pyarrow.parquet.write_table(pyarrow.table({"x": [[0.5]], "y": [0]}), "a.parquet")
for keys in [{"name": "mnist", "root": "."}, *({"path": p} for p in sys.argv[1:])]:
    open_dataset(Dataset(**keys)).survey([0])
describe(Dataset(name="cifar10", root="."))
assert not {"torch", "ray"} & sys.modules.keys()
"""
    command = [sys.executable, "-c", script, "a.npz", "a.parquet", "images"]
    subprocess.run(command, cwd=tmp_path, check=True)

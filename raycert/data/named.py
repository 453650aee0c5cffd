"""torchvision's MNIST, Fashion-MNIST, CIFAR and SVHN, read from their files without torch."""

import contextlib
import gzip
import io
import pickle
import sys
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raycert import locations
from raycert.data.arrays import Arrays
from raycert.data.examples import CHUNK_BYTES
from raycert.data.files import child, is_file, read_bytes, reading, suffix
from raycert.data.inputs import shaped
from raycert.data.placeholder import Placeholder
from raycert.data.rows import Rows, decompress
from raycert.errors import InputError, RaycertError
from raycert.sweep.dataset import Dataset

Stored = tuple[Rows | NDArray[Any], Rows | NDArray[Any]]  # inputs and labels


def open_named(spec: Dataset, download: bool) -> Arrays:
    named = _NAMED_SETS[str(spec.name)]
    if download and not stored_files(spec):
        _download(spec, named)
    if not (files := stored_files(spec)):
        raise InputError(
            f"{spec.root} does not hold {spec.name} ({', '.join(named.files[spec.split])}): "
            "correct 'root', or let 'raycert submit' download it to a folder that every worker sees"
        )
    with reading(files[0], str(spec.name)):
        return Arrays.of(spec, files[0], *named.read(files), len(files), layout="chw")


def describe(spec: Dataset) -> tuple[int, tuple[int, ...]] | None:
    """The size and shape of a named set that is yet to be downloaded. None for any other."""
    if spec.name is None or stored_files(spec):
        return None
    named = _NAMED_SETS[spec.name]
    blank = np.zeros((1, *named.shape), np.uint8)
    return named.sizes[spec.split], shaped(blank, spec, "chw", spec.name).shape[1:]


def _read_idx(files: list[str]) -> Stored:
    return _open_idx(files[0]), _open_idx(files[1])


def _open_idx(location: str) -> Rows:
    is_packed = suffix(location) == ".gz"

    def stream() -> Any:
        file = locations.open_file(location)
        if not is_packed:
            return file
        # gzip asks for a few kilobytes at a time, and in a store each would be a request.
        return gzip.GzipFile(fileobj=pa.BufferedInputStream(file, CHUNK_BYTES), mode="rb")

    with reading(location, "an IDX file"), stream() as head:
        header = head.read(16)
        if len(header) < 8 or header[:4] not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
            raise ValueError("it does not begin as one")
        shape = tuple(np.frombuffer(header, ">u4", count=header[3], offset=4).tolist())

    def open_whole() -> Any:
        with reading(location, "an IDX file"):
            return decompress(stream()) if is_packed else stream()

    is_remote = locations.is_uri(location) and not is_packed
    return Rows(open_whole, 4 + 4 * len(shape), np.dtype(np.uint8), shape, is_remote)


class _CifarUnpickler(pickle.Unpickler):
    """CIFAR comes as pickles. Nothing that they name is imported or called."""

    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] != "numpy":
            raise ValueError(f"it asks to run {module}.{name}")
        return Placeholder


def _cifar_batch(file: IO[bytes]) -> tuple[NDArray[Any], NDArray[Any]]:
    try:
        batch = _CifarUnpickler(file, encoding="bytes").load()
        content = batch[b"data"].state[-1]  # a pickled array's state ends with its bytes
        pixels = np.frombuffer(content, np.uint8).reshape(-1, 3, 32, 32)
        return pixels, np.array(batch.get(b"labels") or batch[b"fine_labels"])
    except (pickle.UnpicklingError, LookupError, TypeError, AttributeError) as error:
        raise ValueError("it is no batch of images") from error


def _read_cifar(files: list[str]) -> Stored:
    batches = []
    for location in files:
        with reading(location, "CIFAR"):
            batches.append(_cifar_batch(io.BytesIO(read_bytes(location))))
    x, y = zip(*batches, strict=True)
    return np.concatenate(x), np.concatenate(y)


def _read_svhn(files: list[str]) -> Stored:
    from scipy.io import loadmat, matlab

    try:
        content = loadmat(io.BytesIO(read_bytes(files[0])))
        return content["X"].transpose(3, 2, 0, 1), content["y"] % 10  # the digit 0 is stored as 10
    except (matlab.MatReadError, LookupError) as error:
        raise ValueError("it is no MATLAB file with X and y") from error


class _NamedSet(NamedTuple):
    torchvision: str  # the name of its class there
    folder: str  # where torchvision puts the files, under the root
    files: dict[str, list[str]]
    sizes: dict[str, int]
    shape: tuple[int, int, int]
    read: Callable[[list[str]], Stored]


_IDX = {
    "train": ["train-images-idx3-ubyte", "train-labels-idx1-ubyte"],
    "test": ["t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"],
}
_MNIST = _IDX, {"train": 60_000, "test": 10_000}, (1, 28, 28), _read_idx
_CIFAR = {"train": 50_000, "test": 10_000}, (3, 32, 32), _read_cifar
_NAMED_SETS = {
    "mnist": _NamedSet("MNIST", "MNIST/raw/", *_MNIST),
    "fashion_mnist": _NamedSet("FashionMNIST", "FashionMNIST/raw/", *_MNIST),
    "cifar10": _NamedSet(
        "CIFAR10",
        "cifar-10-batches-py/",
        {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]},
        *_CIFAR,
    ),
    "cifar100": _NamedSet(
        "CIFAR100", "cifar-100-python/", {"train": ["train"], "test": ["test"]}, *_CIFAR
    ),
    "svhn": _NamedSet(
        "SVHN",
        "",
        {"train": ["train_32x32.mat"], "test": ["test_32x32.mat"]},
        {"train": 73_257, "test": 26_032},
        (3, 32, 32),
        _read_svhn,
    ),
}


def stored_files(spec: Dataset) -> list[str]:
    """The split's files, in torchvision's layout or in the root itself. Empty if one is absent."""
    named = _NAMED_SETS[str(spec.name)]
    endings = ("", ".gz") if named.read is _read_idx else ("",)
    for folder in (named.folder, ""):
        files = []
        for name in named.files[spec.split]:
            choices = (child(str(spec.root), folder + name + ending) for ending in endings)
            with reading(str(spec.root), "a folder"):
                files += [location for location in choices if is_file(location)][:1]
        if len(files) == len(named.files[spec.split]):
            return files
    return []


def _download(spec: Dataset, named: _NamedSet) -> None:
    if locations.is_uri(str(spec.root)):
        raise InputError(
            f"{spec.root} does not hold {spec.name}, which can be downloaded only to a local "
            f"folder: copy its files there ({', '.join(named.files[spec.split])})"
        )
    from torchvision import datasets

    split = {"split": spec.split} if spec.name == "svhn" else {"train": spec.split == "train"}
    try:
        with contextlib.redirect_stdout(sys.stderr):
            getattr(datasets, named.torchvision)(spec.root, download=True, **split)
    except (OSError, RuntimeError) as error:
        raise RaycertError(
            f"could not download {spec.name} ({' '.join(str(error).split())}): try again, or put "
            f"{', '.join(named.files[spec.split])} in {spec.root}"
        ) from error

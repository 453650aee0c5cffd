"""torchvision's MNIST, Fashion-MNIST, CIFAR and SVHN, read from their files without torch."""

import contextlib
import gzip
import io
import pickle
import sys
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raycert import locations
from raycert.data.arrays import Arrays
from raycert.data.files import child, is_file, read_bytes, reading, suffix
from raycert.data.inert import Inert
from raycert.data.rows import Rows, unpacked
from raycert.data.values import shaped
from raycert.errors import InputError, RaycertError
from raycert.sweep.dataset import Dataset

Stored = tuple[Rows | NDArray[Any], Rows | NDArray[Any]]


def open_named(spec: Dataset, download: bool) -> Arrays:
    known = _SETS[str(spec.name)]
    if download and not stored_files(spec):
        _download(spec, known)
    if not (files := stored_files(spec)):
        raise InputError(
            f"{spec.root} does not hold {spec.name} ({', '.join(known.files[spec.split])}): "
            "correct 'root', or let 'raycert submit' download it to a folder that every worker sees"
        )
    with reading(files[0], str(spec.name)):
        return Arrays.of(spec, files[0], *known.read(files), len(files), layout="chw")


def describe(spec: Dataset) -> tuple[int, tuple[int, ...]] | None:
    """The size and shape of a named set that is yet to be downloaded. None for any other."""
    if spec.name is None or stored_files(spec):
        return None
    known = _SETS[spec.name]
    blank = np.zeros((1, *known.shape), np.uint8)
    return known.sizes[spec.split], shaped(blank, spec, "chw", spec.name).shape[1:]


def _read_idx(files: list[str]) -> Stored:
    return _idx(files[0]), _idx(files[1])


def _idx(location: str) -> Rows:
    def stream() -> Any:
        file = locations.open_file(location)
        return gzip.GzipFile(fileobj=file, mode="rb") if suffix(location) == ".gz" else file

    with reading(location, "an IDX file"), stream() as head:
        header = head.read(16)
        if len(header) < 8 or header[:4] not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
            raise ValueError("it does not begin as one")
        shape = tuple(np.frombuffer(header, ">u4", count=header[3], offset=4).tolist())

    def whole() -> Any:
        with reading(location, "an IDX file"):
            return unpacked(stream()) if suffix(location) == ".gz" else stream()

    return Rows(whole, 4 + 4 * len(shape), np.dtype(np.uint8), shape)


class _CifarReader(pickle.Unpickler):
    """CIFAR comes as pickles. Nothing that they name is imported or called."""

    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] != "numpy":
            raise ValueError(f"it asks to run {module}.{name}")
        return Inert


def _cifar_batch(file: IO[bytes]) -> tuple[NDArray[Any], NDArray[Any]]:
    try:
        batch = _CifarReader(file, encoding="bytes").load()
        pixels = np.frombuffer(batch[b"data"].state[-1], np.uint8).reshape(-1, 3, 32, 32)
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


class _Known(NamedTuple):
    torchvision: str
    folder: str  # where torchvision puts the files, under the root
    files: dict[str, list[str]]
    sizes: dict[str, int]
    shape: tuple[int, int, int]
    read: Callable[[list[str]], Stored]


_IDX = {
    split: [f"{stem}-images-idx3-ubyte", f"{stem}-labels-idx1-ubyte"]
    for split, stem in (("train", "train"), ("test", "t10k"))
}
_MNIST = _IDX, {"train": 60_000, "test": 10_000}, (1, 28, 28), _read_idx
_CIFAR = {"train": 50_000, "test": 10_000}, (3, 32, 32), _read_cifar
_SETS = {
    "mnist": _Known("MNIST", "MNIST/raw/", *_MNIST),
    "fashion_mnist": _Known("FashionMNIST", "FashionMNIST/raw/", *_MNIST),
    "cifar10": _Known(
        "CIFAR10",
        "cifar-10-batches-py/",
        {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]},
        *_CIFAR,
    ),
    "cifar100": _Known(
        "CIFAR100", "cifar-100-python/", {"train": ["train"], "test": ["test"]}, *_CIFAR
    ),
    "svhn": _Known(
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
    known = _SETS[str(spec.name)]
    endings = ("", ".gz") if known.read is _read_idx else ("",)
    for folder in (known.folder, ""):
        files = []
        for name in known.files[spec.split]:
            choices = (child(str(spec.root), folder + name + ending) for ending in endings)
            with reading(str(spec.root), "a folder"):
                files += [location for location in choices if is_file(location)][:1]
        if len(files) == len(known.files[spec.split]):
            return files
    return []


def _download(spec: Dataset, known: _Known) -> None:
    if locations.is_uri(str(spec.root)):
        raise InputError(
            f"{spec.root} does not hold {spec.name}, which can be downloaded only to a local "
            f"folder: copy its files there ({', '.join(known.files[spec.split])})"
        )
    from torchvision import datasets

    split = {"split": spec.split} if spec.name == "svhn" else {"train": spec.split == "train"}
    try:
        with contextlib.redirect_stdout(sys.stderr):
            getattr(datasets, known.torchvision)(spec.root, download=True, **split)
    except (OSError, RuntimeError) as error:
        raise RaycertError(
            f"could not download {spec.name} ({' '.join(str(error).split())}): try again, or put "
            f"{', '.join(known.files[spec.split])} in {spec.root}"
        ) from error

"""Folders of images, labelled by their subfolders or by a table beside them."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np

from raycert.data import columns, decoding
from raycert.data.class_map import read_class_map
from raycert.data.examples import Labels, Storage
from raycert.data.files import Listing, child, join_accents, read_csv, suffix
from raycert.data.images import Encoded, Images
from raycert.data.labels import as_labels
from raycert.errors import InputError
from raycert.locations import StoreError
from raycert.sweep.dataset import SPLIT_WORDS, Dataset

_LABEL_FILES = ("labels.csv", "metadata.csv")
_FILE_COLUMNS = ("x", "file", "file_name", "image", "path", "file_path", "image_path")
_IMAGE_KEYS = ("class_map", "resize", "crop", "channels")


def open_images(spec: Dataset, folder: Listing) -> Images:
    images = [name for name in folder.files if suffix(name) in decoding.SUFFIXES]
    if not images:
        raise InputError(
            f"{folder.location} holds no images and no Parquet files: correct 'path' or, for one "
            "of torchvision's sets, use 'name' and 'root'"
        )
    names: list[str] = []
    if table := next((name for name in folder.files if name.lower() in _LABEL_FILES), None):
        spec.refuse_unless(("x", "y", *_IMAGE_KEYS), "a folder of images")
        files, labels = _by_csv(spec, child(folder.location, table), images)
    else:
        spec.refuse_unless(_IMAGE_KEYS, "class folders")
        files, labels = _by_subfolder(spec, folder, images)
        names = sorted(folder.subfolders, key=join_accents)

    def fetch(index: int) -> Encoded:
        name, label = child(folder.location, files[index]), int(labels[index])
        try:
            with folder.open(files[index]) as file:
                return Encoded(name, file.read(), label)
        except StoreError:  # the store is down, which is no fault of the image
            raise
        except (OSError, UnicodeError) as error:
            return Encoded(name, error, label)

    storage = Storage(files=len(files), labels=lambda indices: labels[indices], class_names=names)
    return Images(spec, folder.location, len(files), fetch, storage)


def _by_subfolder(spec: Dataset, folder: Listing, images: list[str]) -> tuple[list[str], Labels]:
    if unlabelled := next((name for name in images if "/" not in name), None):
        raise InputError(
            f"{child(folder.location, unlabelled)} has no label: move each image into a folder "
            "named after its class, or add labels.csv with the columns 'file' and 'label'"
        )
    # Among other subfolders, one split's name may be a class, as 'train' is among vehicles.
    split_count = sum(name.lower() in SPLIT_WORDS for name in folder.subfolders)
    if split_count >= 2 or split_count == len(folder.subfolders):
        raise InputError(
            f"{folder.location} holds splits, not classes: add one of them to 'path' "
            f"({', '.join(sorted(folder.subfolders))})"
        )
    # The order of torchvision's ImageFolder, so that example numbers agree with published logs.
    images.sort(key=_torchvision_order)
    classes = {_class_folder(name) for name in images}
    if class_map := read_class_map(spec.class_map):
        index = {name: class_map.index(name) for name in sorted(classes)}
    elif empty := sorted(set(folder.subfolders) - classes):
        raise InputError(
            f"{child(folder.location, empty[0])} holds no images, and would shift the labels if "
            "it is no class: move it away, or add 'class_map'"
        )
    else:
        index = _alphabetical_classes(folder)
    return images, np.array([index[_class_folder(name)] for name in images], np.int64)


def _class_folder(name: str) -> str:
    return name.partition("/")[0]


def _torchvision_order(name: str) -> str:
    folder, _, file = name.rpartition("/")
    return join_accents(f"{_class_folder(name)}\0{folder}\0{file}")


def _alphabetical_classes(folder: Listing) -> dict[str, int]:
    index = {name: at for at, name in enumerate(sorted(folder.subfolders, key=join_accents))}
    if all(name.isdecimal() for name in index):
        for name, at in index.items():
            if int(name) != at:
                raise InputError(
                    f"{child(folder.location, name)} is class {int(name)} by its name, but class "
                    f"{at} in torchvision's alphabetical order: add 'class_map' to say which"
                )
    return index


def _by_csv(spec: Dataset, table: str, images: list[str]) -> tuple[list[str], Labels]:
    on_disk = {join_accents(name): name for name in images}
    labels: dict[str, str] = {}
    for line, file, label in _csv_entries(spec, table):
        name = on_disk.get(PurePosixPath(file.replace("\\", "/")).as_posix())
        if name is None:
            raise InputError(f"{table}, line {line}: the folder has no image '{file}': correct it")
        if name in labels or not label:
            raise InputError(f"{table}, line {line}: give '{file}' exactly one label")
        labels[name] = label
    if not labels:
        raise InputError(f"{table} lists no images: add a row for each")
    stored, class_map = np.array(list(labels.values())), read_class_map(spec.class_map)
    return list(labels), as_labels(stored, np.arange(len(stored)), class_map, table)


def _csv_entries(spec: Dataset, table: str) -> Iterator[tuple[int, str, str]]:
    rows = read_csv(table)
    wanted = [spec.x] if spec.x else _FILE_COLUMNS
    # A title may stand above the header.
    start = next((at for at, (_, row) in enumerate(rows) if columns.matching(row, wanted)), None)
    if start is None:
        raise InputError(
            f"{table} has no header with a '{spec.x or 'file'}' column: begin it with a row such "
            "as 'file,label', or set 'x' and 'y' to its columns"
        )
    header = rows[start][1]
    x = header.index(columns.choose(header, "x", spec.x, _FILE_COLUMNS, table))
    y = header.index(columns.choose(header, "y", spec.y, columns.LABELS, table))
    for line, row in rows[start + 1 :]:
        cells = row + [""] * len(header)
        yield line, cells[x], cells[y]

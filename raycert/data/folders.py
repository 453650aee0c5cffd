"""Folders of images, labelled by their subfolders or by a table beside them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raycert.data import columns, decoding
from raycert.data.class_map import read_class_map
from raycert.data.examples import Labels, Storage
from raycert.data.files import Listing, child, join_accents, read_csv, reading, shown, suffix
from raycert.data.images import Encoded, Images
from raycert.data.labels import typed_labels
from raycert.errors import InputError
from raycert.locations import StoreError
from raycert.sweep.dataset import SPLIT_WORDS, Dataset
from raycert.sweep.spellings import is_total

_LABEL_FILES = ("labels.csv", "metadata.csv")
_FILE_COLUMNS = ("x", "file", "file_name", "image", "path", "file_path", "image_path")
_IMAGE_KEYS = ("class_map", "resize", "interpolation", "crop", "channels", "background")
_TEXT_TYPES = (pa.string(), pa.large_string())


def is_image_set(spec: Dataset, folder: Listing, shards: list[str]) -> bool:
    """Whether a folder with these Parquet files is a dataset of image files all the same.

    Notes may lie beside class folders, and a figure beside shards.
    """
    images = _images_in(folder)
    if not images:
        return False
    with reading(child(folder.location, shards[0]), "Parquet"):
        schema = pq.read_schema(folder.open(shards[0]))
    inputs = columns.matching(schema.names, [spec.x] if spec.x else columns.INPUTS)
    has_inputs = any(schema.field(name).type not in _TEXT_TYPES for name in inputs)
    classes = {_class_folder(name) for name in images if "/" in name}
    if len(classes) < 2 and not _label_file(folder):
        has_labels = columns.matching(schema.names, [spec.y] if spec.y else columns.LABELS)
        return not (has_inputs or has_labels)
    if has_inputs:
        raise InputError(
            f"{folder.location} holds labelled images and also examples in {shown(shards[0])}: "
            "set 'path' to the Parquet file or to a folder of shards, or move them out"
        )
    return True


def open_images(spec: Dataset, folder: Listing) -> Images:
    images = _images_in(folder)
    if not images:
        raise InputError(
            f"{folder.location} holds no images and no Parquet files: correct 'path' or, for one "
            "of torchvision's sets, use 'name' and 'root'"
        )
    names: list[str] = []
    if table := _label_file(folder):
        spec.refuse_unless(("x", "y", *_IMAGE_KEYS), "a folder of images")
        files, labels = _by_csv(spec, child(folder.location, table), folder.files)
        left_out = _describe_left_out(folder, set(images) - set(files), f"not listed in {table}")
    else:
        spec.refuse_unless(_IMAGE_KEYS, "class folders")
        files, labels = _by_subfolder(spec, folder, images)
        names = [shown(name) for name in sorted(folder.subfolders, key=join_accents)]
        others = {name for name in folder.files if "/" in name} - set(files)
        left_out = _describe_left_out(folder, others, "not named as an image that can be read")

    def fetch(index: int) -> Encoded:
        name, label = shown(child(folder.location, files[index])), int(labels[index])
        try:
            with folder.open(files[index]) as file:
                return Encoded(name, file.read(), label)
        except StoreError:  # the store is down, which is no fault of the image
            raise
        except (OSError, UnicodeError) as error:
            return Encoded(name, error, label)

    storage = Storage(len(files), lambda indices: labels[indices], gaps=left_out, class_names=names)
    storage = storage._replace(reads_at_once=folder.reads_at_once)
    return Images(spec, folder.location, len(files), fetch, storage)


def _images_in(folder: Listing) -> list[str]:
    return [name for name in folder.files if suffix(name) in decoding.SUFFIXES]


def _label_file(folder: Listing) -> str | None:
    return next((name for name in folder.files if name.lower() in _LABEL_FILES), None)


def _describe_left_out(folder: Listing, left_out: set[str], cause: str) -> str | None:
    """A warning, since each file that was meant as an example changes the denominator."""
    if not left_out:
        return None
    by_suffix = Counter(sorted(suffix(name) or "with no suffix" for name in left_out))
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in by_suffix.most_common(5))
    files = "1 file is" if len(left_out) == 1 else f"{len(left_out):,} files are"
    return shown(
        f"{files} left out of {folder.location} ({kinds}), such as {min(left_out)}, which is "
        f"{cause}: mend any that are examples, and move the others out"
    )


def _by_subfolder(spec: Dataset, folder: Listing, images: list[str]) -> tuple[list[str], Labels]:
    if unlabelled := next((name for name in images if "/" not in name), None):
        raise InputError(
            f"{shown(child(folder.location, unlabelled))} has no label: move each image into a "
            "folder named after its class, or add labels.csv with the columns 'file' and 'label'"
        )
    # Among other subfolders, one split's name may be a class, as 'train' is among vehicles.
    split_count = sum(name.lower() in SPLIT_WORDS for name in folder.subfolders)
    if split_count >= 2 or split_count == len(folder.subfolders):
        raise InputError(
            f"{folder.location} holds splits, not classes: add one of them to 'path' "
            f"({shown(', '.join(sorted(folder.subfolders)))})"
        )
    # The order of torchvision's ImageFolder, so that example numbers agree with published logs.
    images.sort(key=_torchvision_order)
    classes = {_class_folder(name) for name in images}
    if class_map := read_class_map(spec.class_map):
        index = {name: class_map.index(shown(name)) for name in sorted(classes)}
    elif empty := sorted(set(folder.subfolders) - classes):
        raise InputError(
            f"{shown(child(folder.location, empty[0]))} holds no images, and would shift the "
            "labels if it is no class: move it away, or add 'class_map'"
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


def _by_csv(spec: Dataset, table: str, files: list[str]) -> tuple[list[str], Labels]:
    on_disk = {join_accents(shown(name)): name for name in files}
    entries: dict[str, tuple[int, str]] = {}  # each file's line and label
    for at, (line, file, label) in enumerate(_csv_entries(spec, table)):
        name = on_disk.get(PurePosixPath(file.replace("\\", "/")).as_posix())
        is_units = at == 0 and file in ("", "-") and not label[:1].isalnum()
        if name is None and (is_units or is_total(file)):
            continue
        if name is None:
            raise InputError(f"{table}, line {line}: the folder has no image '{file}': correct it")
        if name in entries or not label:
            raise InputError(f"{table}, line {line}: give '{file}' exactly one label")
        entries[name] = line, label
    if not entries:
        raise InputError(f"{table} lists no images: add a row for each")
    class_map = read_class_map(spec.class_map)
    return list(entries), typed_labels(list(entries.values()), class_map, table)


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

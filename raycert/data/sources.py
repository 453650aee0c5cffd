"""From a sweep's `dataset` section to the reader for it."""

from raycert import locations
from raycert.data import csv_table
from raycert.data.examples import Examples
from raycert.data.files import Listing, is_file, reading, suffix
from raycert.data.folders import is_image_set, open_images
from raycert.data.named import open_named
from raycert.data.npz import open_npz
from raycert.data.parquet import open_parquet, open_shards
from raycert.data.table_examples import open_csv
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset
from raycert.sweep.fields import missing

_FILES = {".npz": open_npz, ".parquet": open_parquet, ".pq": open_parquet}
_FILES |= dict.fromkeys(csv_table.SUFFIXES, open_csv)


def open_dataset(spec: Dataset, *, download: bool = False) -> Examples:
    """Open the whole dataset, whatever the subset. Only `download` ever fetches a named set."""
    spec = spec.as_read(is_table=False)  # a table's reader knows that it is one
    if spec.name:
        return open_named(spec, download)
    if spec.path:
        with reading(spec.path, "a dataset"):
            return _open_path(spec, spec.path)
    from raycert.data.built import open_built  # imports torch

    return open_built(spec)


def _open_path(spec: Dataset, path: str) -> Examples:
    if not locations.exists(path):
        raise InputError(missing(path))
    if not is_file(path):
        folder = Listing(path)
        shards = [name for name in folder.files if _FILES.get(suffix(name)) is open_parquet]
        if isinstance(spec.x, tuple):
            if not shards:
                raise InputError(
                    f"'x' lists a table's columns, but {path} is a folder: name the file"
                )
        elif not shards or is_image_set(spec, folder, shards):
            return open_images(spec, folder)
        return open_shards(spec, folder, shards)
    if suffix(path) not in _FILES:
        raise InputError(
            f"{path} is not a kind of file that can be read: give a .csv, .tsv, .parquet or "
            ".npz file or a folder of images, or read it in a function of your own with 'build'"
        )
    if spec.split != "test":
        raise InputError(f"{path} is one file and has no splits: remove 'split'")
    return _FILES[suffix(path)](spec, path)

"""Reading the files that `raycert predict` is given, a batch at a time."""

import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from raycert import locations
from raycert.data import columns, csv_table, decoding
from raycert.data.files import Listing, child, is_file, read_bytes, reading, shown, suffix
from raycert.data.parquet import as_array, has_whole_inputs, holds_images, read_table
from raycert.data.preparing import Inputs, Preparer
from raycert.data.table_examples import expected_header
from raycert.errors import InputError

Batch = tuple[list[str], Inputs]  # with a name for each input

_ROWS = 256


def batches_in(location: str, preparer: Preparer) -> Iterator[Batch]:
    """Of an image, a folder of images, an .npy or .npz array, or a Parquet or CSV table."""
    if not locations.exists(location):
        raise InputError(f"{location} does not exist: correct the path")
    if not is_file(location):
        images = [name for name in Listing(location).files if suffix(name) in decoding.SUFFIXES]
        if not images:
            raise InputError(f"{location} holds no images: name its files one by one")
        for name in sorted(images):
            yield from _image(child(location, name), preparer)
    else:
        yield from _READERS.get(suffix(location), _image)(location, preparer)


def _image(location: str, preparer: Preparer) -> Iterator[Batch]:
    with reading(location, "an image"):
        content = read_bytes(location)
    yield [shown(location)], preparer.of_image(content, shown(location))


def _numpy(location: str, preparer: Preparer) -> Iterator[Batch]:
    with reading(location, "a NumPy file", zipfile.BadZipFile, MemoryError):
        stored = np.load(locations.open_file(location), allow_pickle=False)
        if not isinstance(stored, np.ndarray):
            stored = stored[_input_name(list(stored), preparer, location)]
    yield from _rows(preparer.of_array(stored, location), location, 0)


def _parquet(location: str, preparer: Preparer) -> Iterator[Batch]:
    with reading(location, "Parquet"):
        file = pq.ParquetFile(locations.open_file(location), page_checksum_verification=True)
        schema = file.schema_arrow
        if _is_table(schema, preparer):
            table, _ = read_table(location, {location: partial(locations.open_file, location)})
            yield from _rows(preparer.of_table(table), location, 0)
            return
        name, first = _input_name(schema.names, preparer, location), 0
        for batch in file.iter_batches(_ROWS, columns=[name]):
            if holds_images(schema.field(name).type):
                cells = [
                    cell["bytes"] if isinstance(cell, dict) else cell
                    for cell in batch[name].to_pylist()
                ]
                numbered = enumerate(cells, first)
                inputs = np.concatenate(
                    [preparer.of_image(cell or b"", f"{location}[{at}]") for at, cell in numbered]
                )
            else:
                inputs = preparer.of_array(as_array(batch[name], name, location), location)
            yield from _rows(inputs, location, first)
            first += len(batch)


def _is_table(schema: pa.Schema, preparer: Preparer) -> bool:
    if columns.matching(schema.names, preparer.feature_names or ()):
        return True
    takes_one_column = not preparer.feature_names and preparer.shape == (1,)
    has_its_column = takes_one_column and columns.matching(schema.names, _input_names(preparer))
    return not has_its_column and not has_whole_inputs(schema)


def _csv(location: str, preparer: Preparer) -> Iterator[Batch]:
    expected = expected_header(preparer.spec, preparer.feature_names or (), is_optional=True)
    yield from _rows(preparer.of_table(csv_table.read_csv_table(location, expected)), location, 0)


def _input_names(preparer: Preparer) -> tuple[str, ...]:
    return (preparer.spec.x,) if isinstance(preparer.spec.x, str) else columns.INPUTS


def _input_name(names: list[str], preparer: Preparer, location: str) -> str:
    usual = _input_names(preparer)
    found = names if len(names) == 1 else columns.matching(names, usual)
    if len(found) != 1:
        raise InputError(f"{location} does not say which are the inputs: call them '{usual[0]}'")
    return found[0]


def _rows(inputs: NDArray[Any], location: str, first: int) -> Iterator[Batch]:
    for start in range(0, len(inputs), _ROWS):
        some = inputs[start : start + _ROWS]
        yield [f"{location}[{first + start + row}]" for row in range(len(some))], some


_READERS: dict[str, Callable[[str, Preparer], Iterator[Batch]]] = {
    ".npy": _numpy,
    ".npz": _numpy,
    ".parquet": _parquet,
    ".pq": _parquet,
    **dict.fromkeys(csv_table.SUFFIXES, _csv),
}

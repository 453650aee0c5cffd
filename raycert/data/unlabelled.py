"""Reading the files that `raycert predict` is given, a batch at a time."""

import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from raycert import locations
from raycert.data import columns, decoding
from raycert.data.files import Listing, child, is_file, read_bytes, read_csv, reading, shown, suffix
from raycert.data.parquet import as_array, holds_images
from raycert.data.preparing import Inputs, Preparer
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
        has_plain_columns = not any(holds_images(f.type) or f.type.num_fields for f in schema)
        if has_plain_columns and not any(isinstance(f.type, pa.BaseExtensionType) for f in schema):
            table = file.read()  # a column for each feature
            kept = _feature_columns(schema.names, preparer, location)
            features = [
                as_array(table[at].combine_chunks(), schema.names[at], location) for at in kept
            ]
            yield from _rows(preparer.of_array(np.stack(features, 1), location), location, 0)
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


def _csv(location: str, preparer: Preparer) -> Iterator[Batch]:
    """A row for each input. Rows above the first with a number are a title and a header."""
    rows = read_csv(location)
    start = next((at for at, (_, row) in enumerate(rows) if _is_data(row)), None)
    if start is None:
        raise InputError(f"{location} has no row of numbers: give each input a row")
    width = max(len(_without_trailing_blanks(row)) for _, row in rows[start:])
    header = (rows[start - 1][1] if start else []) + [""] * width
    kept = _feature_columns(header[:width], preparer, location)
    features = []
    for line, row in rows[start:]:
        numbers = [_number((row + [""] * width)[at]) for at in kept]
        if None in numbers:
            column = kept[numbers.index(None)] + 1
            raise InputError(f"{location}, line {line}: column {column} is no number: correct it")
        features.append(numbers)
    yield from _rows(preparer.of_array(np.array(features), location), location, 0)


def _feature_columns(names: list[str], preparer: Preparer, location: str) -> list[int]:
    """All but a column of labels, in the file's order."""
    labels = columns.matching(names, [preparer.spec.y] if preparer.spec.y else columns.LABELS)
    kept = [at for at, name in enumerate(names) if name not in labels]
    if (len(kept),) != preparer.shape:
        raise InputError(
            f"{location} has {len(kept)} columns besides any labels, but each of the run's inputs "
            f"has shape {preparer.shape}: keep just the features, in the run's order"
        )
    return kept


def _is_data(row: list[str]) -> bool:
    return 2 * sum(_number(cell) is not None for cell in row) >= len(_without_trailing_blanks(row))


def _without_trailing_blanks(row: list[str]) -> list[str]:
    return row[: max(at for at, cell in enumerate(row) if cell) + 1]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))  # a comma inside a cell is a decimal one
    except ValueError:
        return None


def _names(preparer: Preparer) -> list[str]:
    return [preparer.spec.x] if preparer.spec.x else list(columns.INPUTS)


def _input_name(names: list[str], preparer: Preparer, location: str) -> str:
    found = names if len(names) == 1 else columns.matching(names, _names(preparer))
    if len(found) != 1:
        raise InputError(
            f"{location} does not say which are the inputs: call them '{preparer.spec.x or 'x'}'"
        )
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
    ".csv": _csv,
    ".tsv": _csv,
    ".txt": _csv,
}

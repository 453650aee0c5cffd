"""Parquet files of tables, of vectors, or of images as Hugging Face stores them."""

import hashlib
import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from raycert import locations
from raycert.data import columns
from raycert.data.arrays import ARRAY_KEYS, Arrays
from raycert.data.class_map import read_class_map
from raycert.data.examples import CHUNK_BYTES, NO_LABEL, Examples, Indices, Labels, Shard, Storage
from raycert.data.files import Listing, child, reading
from raycert.data.images import Encoded, Images
from raycert.data.labels import as_labels, usable_labels
from raycert.data.shards import describe_gaps, refuse_copied, refuse_incomplete
from raycert.data.table import Table, names_without_index
from raycert.data.table_examples import table_examples
from raycert.data.table_remarks import listed
from raycert.errors import InputError
from raycert.sweep.dataset import SPLIT_WORDS, SPLITS, Dataset

Opener = Callable[[], pa.NativeFile]

_MAX_IMAGES_AT_ONCE = 64
_BUFFER_BYTES = 2**20
_STORE_BUFFER_BYTES = 2**24  # since each read is a request


def open_parquet(spec: Dataset, location: str) -> Examples:
    return _examples(spec, location, {location: partial(locations.open_file, location)})


def open_shards(spec: Dataset, folder: Listing, shards: list[str]) -> Examples:
    """The shards in order or, where they are named after several splits, those of `split`."""
    splits = {name: _splits_in(name) for name in shards}
    present = [split for split in SPLITS if any(split in found for found in splits.values())]
    has_several_splits = len(set(splits.values())) > 1
    asks_for_split = spec.split != "test" or (present and "split" in spec.model_fields_set)
    if has_several_splits or asks_for_split:
        shards = [name for name in shards if spec.split in splits[name]]
    if not shards:
        remedy = f"set 'split' to {' or '.join(present)}" if present else "remove 'split'"
        raise InputError(f"{folder.location} has no '{spec.split}' files: {remedy}")
    if len(parents := sorted({name.rpartition("/")[0] for name in shards})) > 1:
        raise InputError(
            f"{folder.location} has Parquet files in '{parents[0]}/' and in '{parents[1]}/': "
            "set 'path' to one folder of shards"
        )
    # Numbers are padded, so that shard 9 comes before shard 10.
    shards.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    refuse_incomplete(folder.location, shards)
    openers = {child(folder.location, name): partial(folder.open, name) for name in shards}
    return _examples(spec, folder.location, openers, describe_gaps(folder.location, shards))


def _splits_in(name: str) -> frozenset[str]:
    words = re.split(r"[^a-z]+", name.lower())
    return frozenset(SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS)


def _examples(
    spec: Dataset, where: str, shards: Mapping[str, Opener], gaps: str | None = None
) -> Examples:
    first = next(iter(shards))
    with reading(first, "Parquet"), _open(shards[first]) as file:
        schema = file.schema_arrow
    if _is_table(spec, schema):
        return table_examples(spec, *read_table(where, shards), gaps)
    with reading(where, "Parquet"):
        reader = _ShardReader(spec, where, shards)
        check = partial(refuse_copied, reader.shards, reader.row_hashes)
        storage = Storage(len(shards), reader.labels, check=check, shards=reader.shards, gaps=gaps)
        storage = storage._replace(remarks=partial(reader.remarks, spec, schema))
        if reader.has_images:
            return Images(spec, where, reader.size, reader.image, storage)
        spec.refuse_unless(("split", "x", "y", *ARRAY_KEYS), "numbers")
        return Arrays(spec, where, reader.size, reader.numbers, storage)


def _is_table(spec: Dataset, schema: pa.Schema) -> bool:
    """Whether each feature has a column of its own."""
    if spec.x:
        return isinstance(spec.x, tuple)
    names = names_without_index(schema)
    # A column with the inputs' usual name is the whole input, even if it holds single numbers.
    has_input = "x" in schema.names or len(columns.matching(schema.names, columns.INPUTS)) == 1
    speaks_of_features = len(names) > 2 and (spec.units is not None or spec.fixed)
    return not has_whole_inputs(schema) and bool(speaks_of_features or not has_input)


def has_whole_inputs(schema: pa.Schema) -> bool:
    """Whether some column holds images or vectors."""
    return any(
        holds_images(kind) or kind.num_fields or isinstance(kind, pa.BaseExtensionType)
        for kind in schema.types
    )


def read_table(where: str, shards: Mapping[str, Opener]) -> tuple[Table, list[Shard]]:
    """The shards as one table, and which of its rows each of them holds."""
    found: list[Shard] = []
    names: list[str] = []
    size = 0
    for location, opener in shards.items():
        with reading(location, "Parquet"), _open(opener) as file:
            own, rows = names_without_index(file.schema_arrow), file.metadata.num_rows
        if found and sorted(own) != sorted(names):
            raise InputError(
                f"the shards of {where} differ in their columns: keep one dataset in the folder"
            )
        names = names or own
        found.append(Shard(location, range(size, size + rows)))
        size += rows

    def read(places: list[int]) -> list[pa.ChunkedArray]:
        wanted, parts = [names[place] for place in places], []
        for location, opener in shards.items():
            with reading(location, "Parquet"), _open(opener) as file:
                parts.append(file.read(wanted, use_threads=False))
        with reading(where, "Parquet"):
            whole = pa.concat_tables(parts, promote_options="permissive")
        return [whole[name] for name in wanted]

    return Table(where, names, size, read), found


def _open(opener: Opener, buffer_bytes: int = _BUFFER_BYTES) -> pq.ParquetFile:
    return pq.ParquetFile(
        opener(), buffer_size=buffer_bytes, pre_buffer=False, page_checksum_verification=True
    )


class _RowGroup(NamedTuple):
    start: int
    stop: int
    location: str  # of its shard
    number: int
    batch_rows: int


class _ShardReader:
    """Reads the shards' inputs and labels, with only the latest batch of rows in memory."""

    def __init__(self, spec: Dataset, where: str, shards: Mapping[str, Opener]) -> None:
        self._where, self._class_map = where, read_class_map(spec.class_map)
        self._openers = shards
        first = next(iter(shards))
        with reading(first, "Parquet"):
            schema = self._open(first).schema_arrow
        self._x = columns.choose(schema.names, "x", spec.x, columns.INPUTS, where)
        self._y = columns.choose(schema.names, "y", spec.y, columns.LABELS, where)
        self.has_images = holds_images(schema.field(self._x).type)
        self.size = 0
        self._groups: list[_RowGroup] = []
        self.shards: list[Shard] = []
        for location in shards:
            self._add_shard(location, schema)
        self._lock = threading.Lock()
        self._group: _RowGroup | None = None
        self._file: Any = None  # the shard of `_group`
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._batch: Any = None
        self._start = self._stop = 0

    def remarks(self, spec: Dataset, schema: pa.Schema) -> Iterator[str]:
        others = [name for name in names_without_index(schema) if name not in (self._x, self._y)]
        if others and not spec.x and not has_whole_inputs(schema):
            yield (
                f"the labels are taken from '{self._y}', and the inputs from '{self._x}' alone, "
                f"without {listed(others)}: set 'x' to that column, or to a list of the features"
            )

    def numbers(self, indices: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
        parts, done = [], 0
        while done < len(indices):
            batch, start = self._seek(int(indices[done]))
            rows = indices[done : done + len(batch)] - start
            inside = (rows >= 0) & (rows < len(batch))
            count = len(rows) if inside.all() else int(inside.argmin())
            parts.append(batch.take(rows[:count]))
            done += count
        joined = pa.concat_batches(parts)
        return self._array(joined, self._x), self._array(joined, self._y)

    def image(self, index: int) -> Encoded:
        row = self._row(index)
        stored, name = row[self._x][0].as_py(), f"row {index} of {self._where}"
        if isinstance(stored, dict):
            name += f" ({stored['path']})" if stored.get("path") else ""
            stored = stored.get("bytes")
        stored_label = self._array(row, self._y)
        (label,) = as_labels(stored_label, np.array([index]), self._class_map, self._where)
        return Encoded(name, stored or OSError("it holds no bytes"), int(label))

    def labels(self, indices: Indices) -> Labels:
        """Read from the labels' column alone. An empty one becomes NO_LABEL."""
        labels = np.full(self.size, NO_LABEL)
        for location, groups in groupby(self._groups, lambda group: group.location):
            with reading(location, "Parquet"), self._open(location) as file:
                for group in groups:
                    column = file.read_row_group(group.number, [self._y])[self._y]
                    is_given = column.is_valid().to_numpy()
                    given = pa.record_batch({self._y: column.drop_null().combine_chunks()})
                    found = usable_labels(self._array(given, self._y), self._class_map)
                    labels[group.start : group.stop][is_given] = found
        return labels[indices]

    def row_hashes(self, rows: range) -> list[bytes]:
        """A hash of each row's input and label, however the file is compressed or divided."""
        return [hashlib.sha256(self._content(self._row(index))).digest() for index in rows]

    def _content(self, row: pa.RecordBatch) -> bytes:
        label = repr(row[self._y][0].as_py()).encode()
        if not self.has_images:
            values = row[self._x]
            values = values.storage if isinstance(values, pa.ExtensionArray) else values
            while hasattr(values, "value_lengths"):
                values = values.flatten()
            return label + bytes(values.to_numpy(zero_copy_only=False).tobytes())
        stored = row[self._x][0].as_py()
        encoded = stored.get("bytes") if isinstance(stored, dict) else stored
        return label + bytes(encoded or b"")

    def _add_shard(self, location: str, schema: pa.Schema) -> None:
        with reading(location, "Parquet"), self._open(location) as file:
            own, metadata = file.schema_arrow, file.metadata
        for name in (self._x, self._y):
            if name not in own.names or own.field(name).type != schema.field(name).type:
                raise InputError(
                    f"the shards of {self._where} differ in column '{name}': keep one dataset "
                    "in the folder"
                )
        self.shards.append(Shard(location, range(self.size, self.size + metadata.num_rows)))
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            # A batch takes about CHUNK_BYTES, at up to 8 bytes a value once decoded.
            values = max(group.column(at).num_values for at in range(group.num_columns))
            rows = CHUNK_BYTES * group.num_rows // max(1, group.total_byte_size, 8 * values)
            rows = min(rows, _MAX_IMAGES_AT_ONCE) if self.has_images else rows
            start, self.size = self.size, self.size + group.num_rows
            self._groups.append(_RowGroup(start, self.size, location, number, max(1, rows)))

    def _open(self, location: str) -> pq.ParquetFile:
        buffer_bytes = _STORE_BUFFER_BYTES if locations.is_uri(location) else _BUFFER_BYTES
        return _open(self._openers[location], buffer_bytes)

    def _row(self, index: int) -> pa.RecordBatch:
        batch, start = self._seek(index)
        return batch.slice(index - start, 1)

    def _seek(self, index: int) -> tuple[pa.RecordBatch, int]:
        """The batch that holds row `index`, and the number of its first row."""
        group = self._groups[bisect_right(self._groups, index, key=lambda group: group.start) - 1]
        with self._lock, reading(group.location, "Parquet"):
            last, self._group = self._group, None  # so the next call starts afresh if this fails
            if last is None or last.location != group.location:
                self._file = self._open(group.location)
            if group is not last or index < self._start:
                self._batches = self._file.iter_batches(
                    group.batch_rows, [group.number], [self._x, self._y], use_threads=False
                )
                self._start = self._stop = group.start
            while index >= self._stop:
                if (batch := next(self._batches, None)) is None:
                    raise EOFError("it is cut short")
                self._batch, self._start, self._stop = batch, self._stop, self._stop + len(batch)
            self._group = group
            return self._batch, self._start

    def _array(self, batch: pa.RecordBatch, name: str) -> NDArray[Any]:
        return as_array(batch[name], name, self._where)


def holds_images(column: pa.DataType) -> bool:
    return bool(pa.types.is_struct(column)) or column in (pa.binary(), pa.large_binary())


def as_array(values: pa.Array, name: str, where: str) -> NDArray[Any]:
    """A column of numbers, or of nested lists of them, with a row for each value."""
    shape = [len(values)]
    if isinstance(values, pa.FixedShapeTensorArray) and not values.null_count:
        return np.asarray(values.to_numpy_ndarray())
    while not values.null_count and hasattr(values, "value_lengths"):
        shortest, longest = pc.min_max(pc.list_value_length(values)).as_py().values()
        if shortest != longest:
            raise InputError(
                f"column '{name}' of {where} has lists of {shortest} and of {longest} "
                "values: give them all one length"
            )
        values, shape = values.flatten(), [*shape, longest or 0]
    if values.null_count:
        raise InputError(
            f"column '{name}' of {where} has empty (null or NaN) values: fill them in, "
            "or remove their rows"
        )
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)

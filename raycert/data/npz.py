"""NumPy's .npz archives."""

import math
import struct
import zipfile
from functools import partial
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from raycert import locations
from raycert.data import columns
from raycert.data.arrays import ARRAY_KEYS, Arrays
from raycert.data.examples import CHUNK_BYTES
from raycert.data.files import reading
from raycert.data.rows import Rows, decompress
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset

_HEADER_DAMAGE = (RuntimeError, SyntaxError, TypeError, TokenError)  # from zipfile and NumPy


def open_npz(spec: Dataset, location: str) -> Arrays:
    spec.refuse_unless(("x", "y", *ARRAY_KEYS), "an .npz file")
    with reading(location, "an .npz archive", *_HEADER_DAMAGE):
        archive = zipfile.ZipFile(locations.open_file(location))
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        x = columns.choose(names, "x", spec.x, columns.INPUTS, location)
        y = columns.choose(names, "y", spec.y, columns.LABELS, location)
        entries = [archive.infolist()[names.index(name)] for name in (x, y)]
        inputs, labels = (_array(archive, entry, location) for entry in entries)
        check = partial(_verify, archive, entries, location)
        return Arrays.of(spec, location, inputs, labels, files=1, check=check)


def _verify(archive: zipfile.ZipFile, entries: list[zipfile.ZipInfo], location: str) -> None:
    """zipfile compares a member with its checksum once it has been read to its end."""
    for entry in entries:
        if entry.compress_type != zipfile.ZIP_STORED:
            continue  # it was checked when it was decompressed
        with reading(location, "an .npz archive"), archive.open(entry) as stream:
            while stream.read(CHUNK_BYTES):
                pass


def _array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, location: str) -> Rows | NDArray[Any]:
    with archive.open(entry) as stream:
        is_version_1 = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, is_column_major, dtype = read_header(stream)
        header_bytes = stream.tell()
    if dtype.hasobject:
        raise InputError(
            f"{entry.filename} in {location} holds Python objects, and reading those can run "
            "code: save an array of numbers of one shape"
        )
    claimed_bytes = header_bytes + math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or claimed_bytes > entry.file_size:
        raise InputError(
            f"{entry.filename} in {location} claims the shape {shape}, but has only "
            f"{entry.file_size:,} bytes: save the file again"
        )
    if is_column_major:  # each row is scattered over the file, so read it all
        return np.asarray(npy.read_array(archive.open(entry), allow_pickle=False))
    if entry.compress_type != zipfile.ZIP_STORED:
        return Rows(lambda: decompress(archive.open(entry)), header_bytes, dtype, shape)
    file = locations.open_file(location)
    # A zip entry's own header is 30 bytes, ending with the lengths of two fields that follow it.
    fields = struct.unpack("<HH", file.read_at(4, entry.header_offset + 26))
    offset = entry.header_offset + 30 + sum(fields) + header_bytes
    return Rows(lambda: file, offset, dtype, shape, is_remote=locations.is_uri(location))

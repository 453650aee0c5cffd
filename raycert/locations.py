"""Local paths and object-store URIs, reached the same way."""

import hashlib
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

SCHEMES = ("s3://", "gs://")


def is_uri(location: str) -> bool:
    return location.startswith(SCHEMES)


def resolve(location: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds `location`, and its path there."""
    if is_uri(location):
        filesystem, path = fs.FileSystem.from_uri(location)
        return filesystem, path.rstrip("/")
    return fs.LocalFileSystem(), Path(location).expanduser().absolute().as_posix()


def exists(location: str) -> bool:
    filesystem, path = resolve(location)
    return bool(filesystem.get_file_info(path).type != fs.FileType.NotFound)


def open_file(location: str) -> pa.NativeFile:
    """A seekable binary reader."""
    filesystem, path = resolve(location)
    return filesystem.open_input_file(path)


def sha256(location: str) -> str:
    with open_file(location) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

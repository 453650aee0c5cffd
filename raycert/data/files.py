"""The files of a dataset, on a disk or in an object store."""

import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow import fs

from raycert import locations
from raycert.errors import InputError, RaycertError

_DAMAGE = (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


@contextmanager
def reading(location: str, what: str, *also: type[Exception]) -> Iterator[None]:
    """Turn the errors that a damaged file causes, and those in `also`, into one that names it."""
    try:
        yield
    except RaycertError:  # also a store's outage, which is no fault in the file
        raise
    except _DAMAGE + also as error:
        raise InputError(
            f"cannot read {location} as {what} ({error}): check the path, or copy it again"
        ) from error


def read_bytes(location: str) -> bytes:
    with locations.open_file(location) as file:
        return bytes(file.read())


def is_file(location: str) -> bool:
    filesystem, path = locations.resolve(location)
    return bool(filesystem.get_file_info(path).is_file)


def child(folder: str, name: str) -> str:
    path, mark, options = folder.partition("?") if locations.is_uri(folder) else (folder, "", "")
    return f"{path.rstrip('/')}/{name}{mark}{options}"


def suffix(location: str) -> str:
    path = location.partition("?")[0] if locations.is_uri(location) else location
    return os.path.splitext(path)[1].lower()  # noqa: PTH122 (called for each of a million files)


def plain(name: str) -> str:
    """One spelling for accents: macOS stores them apart from their letters."""
    return unicodedata.normalize("NFC", name)


class Folder:
    """What lies under a folder, less the hidden files that systems and editors leave there."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._filesystem, self._path = locations.resolve(location)
        self.files: list[str] = []  # relative, with forward slashes
        self.subfolders: list[str] = []  # at the top only
        for name, is_folder in self._listed() if locations.is_uri(location) else self._walked():
            if any(map(_is_hidden, name.split("/"))):
                continue
            if not is_folder:
                self.files.append(name)
            elif "/" not in name:
                self.subfolders.append(name)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return bytes(file.read())

    def open(self, name: str) -> pa.NativeFile:
        return self._filesystem.open_input_file(f"{self._path}/{name}")

    def _listed(self) -> Iterator[tuple[str, bool]]:
        for entry in self._filesystem.get_file_info(fs.FileSelector(self._path, recursive=True)):
            yield entry.path[len(self._path) + 1 :], entry.type == fs.FileType.Directory

    def _walked(self, inner: str = "") -> Iterator[tuple[str, bool]]:
        # Arrow's listing leaves out broken links, which would shrink the denominator unseen.
        with os.scandir(f"{self._path}/{inner}") as entries:
            for entry in entries:
                yield inner + entry.name, entry.is_dir()
                if entry.is_dir() and not _is_hidden(entry.name):
                    yield from self._walked(f"{inner}{entry.name}/")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"

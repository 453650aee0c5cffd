"""Whole-file reads and writes under one folder or URI. No reader ever sees half a file."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import pyarrow as pa
from pyarrow import fs

from raycert import locations
from raycert.errors import InputError
from raycert.newfile import make_folder

STAGING = "staging"


class Folder:
    def __init__(self, location: str) -> None:
        if not location:  # an unset shell variable, which would stand for the working folder
            raise InputError("the run's name is empty: give a folder or a URI")
        self._filesystem, self._root = locations.resolve(location)
        self._is_local = not locations.is_uri(location)
        self.location = self._root if self._is_local else location

    def exists(self, name: str) -> bool:
        return bool(self._filesystem.get_file_info(self._path(name)).type == fs.FileType.File)

    def names(self, subfolder: str, suffix: str) -> list[str]:
        """The files in `subfolder`, sorted, without the hidden ones that desktops leave."""
        selector = fs.FileSelector(self._path(subfolder), allow_not_found=True)
        found = (info.base_name for info in self._filesystem.get_file_info(selector))
        return sorted(f"{subfolder}/{n}" for n in found if n.endswith(suffix) and n[0] != ".")

    def read(self, name: str) -> pa.Buffer:
        # With the size given, Arrow owns the memory. One of its threads that lets go of Python's
        # memory while the interpreter exits aborts the process.
        with self._filesystem.open_input_file(self._path(name)) as file:
            return file.read_buffer(file.size())

    def write(self, name: str, content: bytes) -> None:
        if self._is_local:
            self._write_and_rename(Path(self._path(name)), content)
            return
        # An object appears when its stream closes, so there is one write and nothing else inside.
        with self._filesystem.open_output_stream(self._path(name), compression=None) as stream:
            stream.write(content)

    def delete(self, name: str) -> None:
        self._filesystem.delete_file(self._path(name))

    @contextmanager
    def lock(self, on_busy: Callable[[], None]) -> Iterator[None]:
        """Be the only writer, calling `on_busy` before waiting for another. A kill releases it.

        Object stores have no locks. Two writers there repeat work, and readers count it once.
        """
        if not self._is_local:
            yield
            return
        staging = Path(self._root, STAGING)
        make_folder(staging.parent)
        staging.mkdir(exist_ok=True)
        lock = filelock.FileLock(staging / "lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            on_busy()
            lock.acquire()
        try:
            for abandoned in staging.glob("*.unfinished"):
                abandoned.unlink()
            yield
        finally:
            lock.release()

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _write_and_rename(self, target: Path, content: bytes) -> None:
        # Staged outside the table: pandas, DuckDB or polars trips on any temporary name inside.
        staged = Path(self._root, STAGING, f"{uuid.uuid4().hex}.unfinished")
        for folder in (staged.parent, target.parent):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            with staged.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)
        # The rename must be on disk before a merge deletes the files that this one replaces.
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

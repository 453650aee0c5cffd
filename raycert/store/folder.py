"""The folder or URI that holds a run. Files are read and written whole, so none is seen in part."""

import errno
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pyarrow import fs

from raycert import locations
from raycert.errors import InputError, RaycertError
from raycert.newfile import UNFINISHED, make_folder, naming, staged
from raycert.store.hold import STAGING, Hold, hold

# Whoever takes the lock clears `staging` of what a killed holder left. Writes that are made without
# the lock may be under way at that moment, so they are staged apart.
UNLOCKED_STAGING = f"{STAGING}/unlocked"
REQUESTS_AT_ONCE = 16

_Result = TypeVar("_Result")


class FolderLost(RaycertError):
    """The run that was being written is gone. Writing on would begin a second one."""


# What is to happen to a name: a staged file takes it, an object store gets the bytes, or, for None,
# it is deleted.
_Change = Path | bytes | None


@dataclass
class _Batch:
    """The changes of one `all_or_none`, in their order."""

    cleanup: ExitStack  # removes the staged files that were not used
    changes: dict[str, _Change] = field(default_factory=dict)


class RunFolder:
    def __init__(self, location: str) -> None:
        if not location:  # an unset shell variable, which would stand for the working folder
            raise InputError("the run's name is empty: give a folder or a URI")
        self._filesystem, self._root = locations.resolve(location)
        self._is_local = not locations.is_uri(location)
        self.location = self._root if self._is_local else location
        self._hold: Hold | None = None
        self._batch: _Batch | None = None
        self._is_lost = False

    def exists(self, name: str) -> bool:
        return bool(self._filesystem.get_file_info(self._path(name)).type == fs.FileType.File)

    def names(self, subfolder: str, suffix: str) -> list[str]:
        """The files in `subfolder`, sorted, without the hidden ones that desktops leave."""
        selector = fs.FileSelector(self._path(subfolder), allow_not_found=True)
        found = (info.base_name for info in self._filesystem.get_file_info(selector))
        visible = (name for name in found if not name.startswith("."))
        return sorted(f"{subfolder}/{name}" for name in visible if name.endswith(suffix))

    def read(self, name: str) -> pa.Buffer:
        waiting = self._batch.changes.get(name) if self._batch else None
        if isinstance(waiting, bytes):
            return _owned_by_arrow(waiting)
        if self._is_local:
            with self._filesystem.open_input_file(str(waiting or self._path(name))) as file:
                return _content(file)
        return self._read_object(self._path(name))

    def write(self, name: str, content: bytes) -> None:
        """It needs no lock, and is safe beside the lock's holder."""
        if self._batch:
            self._batch.changes[name] = self._prepare(name, content, self._batch.cleanup)
            return
        with ExitStack() as cleanup:
            self._apply(name, self._prepare(name, content, cleanup))

    def delete(self, name: str) -> None:
        """It needs no lock, and a file that another command has deleted first is no error."""
        if self._batch:
            self._batch.changes[name] = None
        else:
            self._apply(name, None)

    def delete_all(self, names: Iterable[str]) -> None:
        list(self.each(self.delete, names))

    def each(self, call: Callable[[str], _Result], names: Iterable[str]) -> Iterator[_Result]:
        """The result for each name, in order. An object store is asked for a few ahead."""
        if self._is_local:
            yield from map(call, names)
            return
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            asked: deque[Future[_Result]] = deque()
            for name in names:
                asked.append(threads.submit(call, name))
                if len(asked) == REQUESTS_AT_ONCE:
                    yield asked.popleft().result()
            while asked:
                yield asked.popleft().result()

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """Make the writes and deletions inside, in their order, once every one is ready.

        Until then only `read` sees them. An object store cannot get an object ready beforehand, so
        there an outage may still come between two of them.
        """
        with ExitStack() as cleanup:
            self._batch = batch = _Batch(cleanup)
            try:
                yield
            finally:
                self._batch = None
            for applied, (name, change) in enumerate(batch.changes.items()):
                try:
                    self._apply(name, change)
                except OSError as error:
                    if not applied:
                        raise
                    raise RaycertError(
                        f"only some tables of {self.location} were written ({error}): restore "
                        "access, and repeat the command"
                    ) from error

    @contextmanager
    def lock(self, on_busy: Callable[[], None]) -> Iterator[None]:
        """Be the only writer, calling `on_busy` before waiting for another. A kill releases it.

        If the folder is moved meanwhile, this object follows it, and `location` says where to.
        Object stores have no locks. Two writers there repeat work, and readers count it once.
        """
        if not self._is_local:
            yield
            return
        make_folder(Path(self._root))
        with ExitStack() as stack:
            try:
                self._hold = stack.enter_context(hold(Path(self._root), on_busy))
            except OSError as error:
                if error.filename:  # it is a path under /proc, which the user would not know
                    error.filename = self.location
                raise
            stack.callback(self._after_lock, self._hold)
            for abandoned in Path(self._path(STAGING)).glob(f"*{UNFINISHED}"):
                abandoned.unlink()
            try:
                yield
            except OSError:
                self._refuse_lost()
                raise

    def _read_object(self, path: str) -> pa.Buffer:
        """One request gets its size and another that many bytes, so it may change in between."""
        while True:
            with self._filesystem.open_input_file(path) as file:
                try:
                    content = _content(file)
                except OSError:
                    if self._filesystem.get_file_info(path).size == file.size():
                        raise
                    continue  # if it was deleted, opening it says so
            if self._filesystem.get_file_info(path).size == content.size:
                return content

    def _after_lock(self, held: Hold) -> None:
        """Note where the folder is now, for whoever goes on reading it."""
        self._hold = None
        self._is_lost = not held.is_intact
        now_at = held.root.resolve()
        was_moved = now_at != Path(self._root).resolve()
        if was_moved and not self._is_lost:
            self.location = self._root = str(now_at)

    def _refuse_lost(self) -> None:
        is_lost = not self._hold.is_intact if self._hold else self._is_lost
        if is_lost:
            raise FolderLost(
                f"{self.location} was deleted, emptied or moved out of reach while raycert wrote "
                "to it: put it back, or name its new place as the output, and repeat the command"
            )

    def _path(self, name: str) -> str:
        root = self._hold.root if self._hold else self._root
        return f"{root}/{name}"

    def _prepare(self, name: str, content: bytes, cleanup: ExitStack) -> Path | bytes:
        """Do all of a write that can be done without a reader's seeing it."""
        if not self._is_local:
            return content
        self._refuse_lost()
        if not self._hold:
            make_folder(Path(self._root))
        # Staged outside the table: pandas, DuckDB or polars trips on any temporary name inside.
        staging = Path(self._path(STAGING if self._hold else UNLOCKED_STAGING))
        target = Path(self._path(name))
        with naming(f"{self.location}/{name}"):
            for folder in (staging, target.parent):
                folder.mkdir(parents=True, exist_ok=True)
            # Found now, since the rename would find it after others of its batch were made.
            if target.is_dir() or not os.access(target.parent, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            return cleanup.enter_context(staged(staging, content))

    def _apply(self, name: str, change: _Change) -> None:
        if change is None:
            with suppress(FileNotFoundError):
                self._filesystem.delete_file(self._path(name))
        elif isinstance(change, Path):
            with naming(f"{self.location}/{name}"):
                _rename_durably(change, Path(self._path(name)))
        else:
            # Ctrl-C between the opening and the write would send an empty object. Only the main
            # thread can be interrupted.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(self._write_object, self._path(name), change).result()

    def _write_object(self, path: str, content: bytes) -> None:
        # An object appears when its stream closes, so there is one write and nothing else here.
        with self._filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(content)


def _content(file: pa.NativeFile) -> pa.Buffer:
    # Giving the size makes Arrow allocate the buffer. If Python did, an Arrow thread could free it
    # while the interpreter exits, which aborts the process.
    return file.read_buffer(file.size())


def _owned_by_arrow(content: bytes) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    sink.write(content)
    return sink.getvalue()


def _rename_durably(file: Path, target: Path) -> None:
    file.replace(target)
    # The rename must be on disk before a merge deletes the files that this one replaces.
    descriptor = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

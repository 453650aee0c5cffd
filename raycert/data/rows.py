"""An array inside a file, of which only the rows asked for are read."""

import math
import shutil
import tempfile
import threading
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raycert.data.examples import CHUNK_BYTES, Indices
from raycert.data.prefetching import prefetching, reads_at_once

_GAP_BYTES = 2**16  # reading across a smaller gap is cheaper than another request


class Rows:
    """A C-ordered array that starts at `offset` of a file, which is opened on first use.

    A memory map would crash the process if someone saved over the file during a run.
    """

    def __init__(
        self,
        open_file: Callable[[], pa.NativeFile],
        offset: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        is_remote: bool = False,
    ) -> None:
        self.dtype, self.shape = dtype, shape
        self._open, self._offset = open_file, offset
        self._row_bytes = dtype.itemsize * math.prod(shape[1:])
        self.reads_at_once = reads_at_once(max(self._row_bytes, CHUNK_BYTES)) if is_remote else 1
        self._file: pa.NativeFile | None = None
        self._lock = threading.Lock()

    def __getitem__(self, indices: Indices) -> NDArray[Any]:
        # Rising indices that lie close together in one chunk are read with a single request.
        steps = np.diff(indices) * self._row_bytes
        chunks = indices * self._row_bytes // CHUNK_BYTES
        breaks = np.flatnonzero((steps < 0) | (steps > _GAP_BYTES) | (np.diff(chunks) != 0)) + 1
        runs = np.split(indices, breaks)

        def read_run(number: int) -> NDArray[Any]:
            run = runs[number]
            return np.asarray(self._span(run[0], run[-1] + 1)[run - run[0]])

        numbers = range(len(runs))
        with prefetching(read_run, numbers, min(self.reads_at_once, len(runs))) as read:
            return np.concatenate([read(number) for number in numbers])

    def _span(self, start: int, stop: int) -> NDArray[Any]:
        count = int(stop - start)
        with self._lock:
            if self._file is None:
                self._file = self._open()
        at = self._offset + int(start) * self._row_bytes
        data = self._file.read_at(count * self._row_bytes, at)  # which any thread may call
        if len(data) < count * self._row_bytes:
            raise EOFError("it is cut short")
        return np.frombuffer(data, self.dtype).reshape(count, *self.shape[1:])


def decompress(stream: IO[bytes]) -> pa.NativeFile:
    """A compressed stream as a nameless temporary file, so that it can be read in any order."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the dataset)
    with stream:
        shutil.copyfileobj(stream, spool, CHUNK_BYTES)
    return pa.PythonFile(spool, mode="r")

"""A run's votes in groups of examples, so that a reader needs only one group in memory."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from raycert.analysis.votes import once_each, planned
from raycert.errors import RaycertError
from raycert.store import schemas

# Tables of one cell's rows, one for each key and sorted by it. An example is in only one of them.
# There is at least one, and they can be gone through many times.
Groups = Iterable[pa.Table]

EXAMPLES_PER_RANGE = 4096
ROWS_AT_ONCE = 100_000
BYTES_IN_MEMORY = 2**26  # a run that takes more when compressed goes to a temporary file
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_ON_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class _Extent(NamedTuple):
    offset: int
    size: int
    rows: int


class GroupedVotes:
    """A copy of the rows as they were when read, filed by cell and by range of examples."""

    def __init__(self, files: Iterable[pa.Table], schema: pa.Schema = schemas.VOTES) -> None:
        """`files` come oldest first, and each range keeps that order."""
        self._schema = schema
        self._file = tempfile.SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._ranges: dict[str, dict[int, list[_Extent]]] = {}
        waiting, rows = [], 0
        for table in files:
            waiting.append(table)
            rows += len(table)
            if rows >= ROWS_AT_ONCE:
                self._file_away(pa.concat_tables(waiting))
                waiting, rows = [], 0
        if rows:
            self._file_away(pa.concat_tables(waiting))
        self._is_on_disk = self._file.tell() > BYTES_IN_MEMORY

    def __reduce__(self) -> tuple[Any, ...]:
        groups = [group for cell_id in self.cell_ids for group in self.read(cell_id)]
        return GroupedVotes, (groups, self._schema)

    def __contains__(self, cell_id: str) -> bool:
        return cell_id in self._ranges

    @property
    def cell_ids(self) -> list[str]:
        """Of the cells with votes, sorted."""
        return sorted(self._ranges)

    def of_cell(self, cell_id: str, plan: pa.Table | None = None) -> Groups:
        """With a `plan`, only the rows that count for it."""
        return _OfCell(self, cell_id, plan)

    def read(self, cell_id: str) -> Iterator[pa.Table]:
        extents: list[_Extent] = []
        rows = 0
        for _, of_range in sorted(self._ranges.get(cell_id, {}).items()):
            if rows >= ROWS_AT_ONCE:
                yield self._group(extents)
                extents, rows = [], 0
            extents += of_range
            rows += sum(extent.rows for extent in of_range)
        yield self._group(extents)

    def _file_away(self, table: pa.Table) -> None:
        cells = table["cell_id"].combine_chunks().dictionary_encode()
        cell, in_range = cells.indices.to_numpy(), table["example"].to_numpy() // EXAMPLES_PER_RANGE
        order = np.lexsort((in_range, cell))  # a stable sort
        table, cell, in_range = table.take(order), cell[order], in_range[order]
        starts = np.flatnonzero(np.diff(cell) | np.diff(in_range)) + 1
        for start, stop in pairwise([0, *starts.tolist(), len(table)]):
            ranges = self._ranges.setdefault(cells.dictionary[cell[start]].as_py(), {})
            ranges.setdefault(int(in_range[start]), []).append(self._write(table[start:stop]))

    def _write(self, table: pa.Table) -> _Extent:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self._schema, options=_COMPRESSED) as stream:
            stream.write_table(table)
        content, offset = sink.getvalue(), self._file.tell()
        try:
            self._file.write(content)
            self._file.flush()
        except OSError as error:
            raise RaycertError(
                f"cannot sort this run's votes in a temporary file ({error}): make room, or set "
                "TMPDIR to another folder"
            ) from error
        return _Extent(offset, content.size, len(table))

    def _content(self, extent: _Extent) -> pa.Buffer:
        """Threads share a file's position, and on disk forked processes do too."""
        content = pa.allocate_buffer(extent.size)  # Arrow's own: see `store.folder`
        if self._is_on_disk:
            os.preadv(self._file.fileno(), [content], extent.offset)
        else:
            with self._lock:
                self._file.seek(extent.offset)
                self._file.readinto(content)
        return content

    def _group(self, extents: list[_Extent]) -> pa.Table:
        tables = [self._schema.empty_table()]
        for content in map(self._content, extents):
            tables.append(pa.ipc.open_stream(content, options=_ON_ONE_THREAD).read_all())
        return once_each(pa.concat_tables(tables).combine_chunks())


@dataclass(frozen=True)
class _OfCell:
    votes: GroupedVotes
    cell_id: str
    plan: pa.Table | None

    def __iter__(self) -> Iterator[pa.Table]:
        for group in self.votes.read(self.cell_id):
            yield group if self.plan is None else planned(group, self.plan)


def of_examples(groups: Groups, examples: ArrayLike) -> pa.Table:
    """The rows of these examples, as one table."""
    wanted = np.asarray(examples, np.int64)
    if not len(wanted):
        return schemas.VOTES.empty_table()
    return pa.concat_tables(
        group.filter(np.isin(group["example"].to_numpy(), wanted)) for group in groups
    )

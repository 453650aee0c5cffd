"""What every dataset offers, whatever it is stored as."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raycert.data.prefetching import prefetching
from raycert.errors import InputError

CHUNK_BYTES = 4 * 2**20
NO_LABEL = -1  # of an example whose label cannot be read, or is no class index
BOUNDS_OF_8_BITS = ((0, 1), (0, 255))

Indices = NDArray[np.int64]
Labels = NDArray[np.int64]


class Example(NamedTuple):
    x: NDArray[np.float32]
    label: int
    digest: str


class Shard(NamedTuple):
    location: str
    rows: range  # of the whole dataset


class Storage(NamedTuple):
    """What the checks of a whole dataset need to know about how it is stored."""

    files: int
    labels: Callable[[Indices], Labels]  # NO_LABEL where one is missing or no class index
    has_costly_labels: bool = False  # whether reading a label means reading its input too
    check: Callable[[], None] = lambda: None  # refuses damaged or repeated files
    shards: Sequence[Shard] = ()
    gaps: str | None = None  # a warning that a shard may be missing, or that files are left out
    class_names: Sequence[str] = ()  # where the way of storing gives them, as class folders do
    feature_names: tuple[str, ...] | None = None  # of a table, and of nothing else
    remarks: Callable[[], Iterable[str]] = tuple  # on choices that were made in reading it
    reads_at_once: int = 1  # more where a read mostly waits for an object store


class Examples(ABC):
    """An open dataset. Any thread may read from it."""

    size: int
    shape: tuple[int, ...]  # (channels, height, width), (features,), or any with `layout: as_is`
    storage: Storage
    is_8_bit: bool  # whether every value is one of 256 even steps from one bound to the other
    transparency: str | None = None  # after a survey, a warning that images need a `background`

    def read(self, index: int) -> Example:
        """One example, as the model sees it before the noise. InputError if it is corrupt."""
        return self._read(int(self._checked([index])[0]))

    def prefetching(
        self, indices: Iterable[int]
    ) -> AbstractContextManager[Callable[[int], Example]]:
        """`read`, for a caller that is about to ask for these examples in turn."""
        return prefetching(self.read, indices, self.storage.reads_at_once)

    def survey(self, indices: Sequence[int] | Indices) -> tuple[Labels, list[str]]:
        """The labels and digests that `read` gives, refusing data that cannot be certified.

        A corrupt example passes, so that it fails alone when it is read.
        """
        return self._survey(self._checked(indices))

    def inputs(self, indices: Indices) -> NDArray[np.float32]:
        """The inputs that `read` gives, as one array."""
        return self._batch(self._checked(indices))[0]

    def _batch(self, indices: Indices) -> tuple[NDArray[np.float32], Labels, list[str]]:
        """A source that can read many examples at once overrides this."""
        with self.prefetching(indices.tolist()) as read:
            x, labels, digests = zip(*map(read, indices.tolist()), strict=True)
        return np.stack(x), np.array(labels), list(digests)

    @abstractmethod
    def _read(self, index: int) -> Example: ...

    @abstractmethod
    def _survey(self, indices: Indices) -> tuple[Labels, list[str]]: ...

    def _checked(self, indices: Sequence[int] | Indices) -> Indices:
        wanted = np.asarray(indices, dtype=np.int64)
        absent = wanted[(wanted < 0) | (wanted >= self.size)]
        if len(absent):
            raise InputError(
                f"the dataset has {self.size:,} examples, so none is number {absent[0]}: "
                "if it has changed, submit again"
            )
        return wanted


def digest(label: int, content: bytes | memoryview) -> str:
    """Votes are stored under this, so a new formula would make every run sample again."""
    state = hashlib.sha256(b"%d:" % label)
    state.update(content)
    return state.hexdigest()[:16]

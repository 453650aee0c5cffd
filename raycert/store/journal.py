"""Appending votes to a run, in few files."""

import pyarrow as pa

from raycert.store import schemas
from raycert.store.store import Store

FILES_PER_MERGE = 256
SMALL_FILE_ROWS = 2_000


class Journal:
    """One attempt's files in `votes`. A call that fails can be repeated, and adds no row twice."""

    def __init__(self, store: Store, attempt: str) -> None:
        self._store = store
        self._attempt = attempt
        self._written = 0
        self._small: list[str] = []
        self._replaced: list[str] = []

    def append(self, votes: pa.Table) -> None:
        name = self._write(votes)
        if len(votes) < SMALL_FILE_ROWS:
            self._small.append(name)

    def merge(self) -> None:
        """Join this attempt's small files once there are many: days of commits add up."""
        if len(self._small) >= FILES_PER_MERGE:
            # Written before anything is deleted, so a kill in between repeats rows and loses none.
            self._write(self._store.read_all(self._small, schemas.VOTES))
            self._small, self._replaced = [], self._small
        while self._replaced:
            if self._store.folder.exists(self._replaced[-1]):
                self._store.folder.delete(self._replaced[-1])
            self._replaced.pop()

    def _write(self, votes: pa.Table) -> str:
        name = f"votes/{self._attempt}-{self._written:06}.parquet"
        self._store.write(name, votes)
        self._written += 1
        return name

"""Appending votes to a run, in few files."""

import pyarrow as pa

from raycert.store.store import Store

FILES_PER_MERGE = 256
SMALL_FILE_ROWS = 2_000


class Journal:
    """One attempt's files in `votes`. A call that fails can be repeated, and adds no row twice.

    A name never gets other rows than it had, since a write that seemed to fail may yet land.
    """

    def __init__(self, store: Store, attempt: str) -> None:
        self._store = store
        self._attempt = attempt
        self._named = 0
        self._small: dict[str, pa.Table] = {}  # kept, so that a merge reads nothing
        self._merged: tuple[str, pa.Table] | None = None  # yet to be written
        self._replaced: list[str] = []

    def append(self, votes: pa.Table) -> None:
        """After a failure, the next call must have the same votes."""
        name = self._next_name
        self._store.write(name, votes)
        self._named += 1
        if len(votes) < SMALL_FILE_ROWS:
            self._small[name] = votes.combine_chunks()

    def merge(self) -> None:
        """Join this attempt's small files once there are many: days of commits add up."""
        if len(self._small) >= FILES_PER_MERGE and not self._replaced:
            self._merged = self._next_name, pa.concat_tables(self._small.values())
            self._named += 1
            self._small, self._replaced = {}, list(self._small)
        if self._merged:
            # Written before anything is deleted, so a kill in between repeats rows and loses none.
            self._store.write(*self._merged)
            self._merged = None
        self._store.folder.delete_all(self._replaced)
        self._replaced = []

    @property
    def _next_name(self) -> str:
        return f"votes/{self._attempt}-{self._named:06}.parquet"

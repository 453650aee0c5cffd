"""Submits that have begun and have not taken the run over.

Until one does, the run still describes the former model, so the gate must not pass on it. Each
submit leaves a file here before it reads anything, which also covers one that is killed.
"""

import uuid
from datetime import UTC, datetime

from pydantic import BaseModel, ValidationError

from raycert.store.store import Store

_FOLDER = "pending"


class Pending(BaseModel):
    started: str
    refusal: str | None = None  # None for a submit that is still starting, or was killed


def read_pending(store: Store) -> list[Pending]:
    """Oldest first."""
    found = []
    for name in store.folder.names(_FOLDER, ".json"):
        try:
            found.append(Pending.model_validate_json(store.folder.read(name).to_pybytes()))
        except FileNotFoundError:
            continue  # a submit has just taken the run over
        except ValidationError:
            found.append(Pending(started="an unknown time", refusal=f"{name} is damaged"))
    return found


class Announcement:
    """One submit's file among the pending ones."""

    def __init__(self, store: Store) -> None:
        now = datetime.now(UTC)
        self._store = store
        self._started = now.replace(microsecond=0).isoformat()
        self._name = f"{_FOLDER}/{now:%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.json"
        self._answered: list[str] = []
        self.has_taken_over = False

    def write(self, refusal: str | None = None) -> None:
        """Does nothing where there is no run of a sweep, since nothing there could pass."""
        manifest = self._store.manifest()
        if manifest is None or manifest.logs:
            return
        pending = Pending(started=self._started, refusal=refusal)
        # A submit that begins after this one may be of a newer model, so its file will stay.
        self._answered = self._answered or [*self._store.folder.names(_FOLDER, ".json"), self._name]
        self._store.folder.write(self._name, pending.model_dump_json(indent=1).encode())

    def take_over(self) -> None:
        """The run now describes this submit's sweep, which answers the earlier submits too."""
        for name in self._answered:
            if self._store.folder.exists(name):
                self._store.folder.delete(name)
        self.has_taken_over = True

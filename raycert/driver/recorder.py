"""Getting what arrives into storage: the first votes at once, and then every few seconds."""

import platform
import time
import uuid
from collections import deque
from collections.abc import Callable
from copy import deepcopy
from datetime import UTC, datetime
from importlib import metadata
from typing import Any, NamedTuple

import pyarrow as pa

from raycert.analysis.results import Results
from raycert.driver.background import Background
from raycert.driver.parts import Parts
from raycert.errors import RaycertError
from raycert.store import schemas
from raycert.store.journal import Journal
from raycert.store.manifest import CellRecord, Manifest
from raycert.store.schemas import Failure, StageRow
from raycert.store.store import FAILURES, PARTS, Store
from raycert.work import Preflight

COMMIT_SECONDS = 5.0
PUBLISH_SECONDS = 15.0
PUBLISH_SHARE = 0.02  # of the driver's time, since deriving grows with the run
OUTAGE_SECONDS = 60.0
LIBRARIES = {"raycert", "torch", "torchvision", "timm", "ray", "numpy", "scipy", "pyarrow"}


class _State(NamedTuple):
    """What a commit stores beside its votes, as it was when they were taken."""

    cells: tuple[CellRecord, ...]
    parts: list[StageRow]
    failures: list[Failure]
    attempt: dict[str, Any]


class Recorder:
    """The writes of one attempt. Commits and publishing each have a thread, so sampling goes on."""

    def __init__(
        self, store: Store, manifest: Manifest, replayed_draws: int, tell: Callable[[str], None]
    ) -> None:
        self._store, self._tell = store, tell
        self._records = {record.cell_id: record for record in manifest.cells}
        self._attempt = _new_attempt(manifest, replayed_draws)
        attempts = (*(manifest.attempts or ()), self._attempt["id"])
        own = {"submitted": self._attempt["started"], "attempts": attempts}
        self._manifest = manifest.model_copy(update=own)
        self._journal = Journal(store, self._attempt["id"])
        self._arrived: list[pa.Table] = []
        # The next two belong to the thread that commits, while it is busy.
        self._unstored: deque[pa.Table] = deque()
        self._stored: dict[str, list[Any]] = {}
        self._commit_at = self._publish_at = 0.0
        self._commits, self._publishing = Background(), Background()
        self._has_stored_draws = False
        self.parts = Parts()
        self.retry_seconds = OUTAGE_SECONDS

    def begin(self, failures: list[Failure]) -> Results:
        """Make this sweep the run's current one, with every table readable from now on."""
        self._store.write_manifest(self._manifest)
        if not self._store.folder.names("votes", ".parquet"):
            self._store.write("votes/empty.parquet", schemas.VOTES.empty_table())
        self._write_if_changed(FAILURES, failures, schemas.FAILURES)
        self._store.write_attempt(self._attempt)
        results = self._publish()
        self.parts = Parts.unfinished(self._store.parts(), results.grouped)
        return results

    def add(self, votes: pa.Table) -> None:
        if len(votes):
            self._arrived.append(votes)

    def add_draws(self, draws: int, device: str) -> None:
        if draws and not self._attempt["draws"]:
            self._commit_at = 0.0
        self._attempt["draws"] += draws
        self._attempt["devices"] = sorted({device, *self._attempt["devices"]})

    def add_preflight(self, cell_id: str, found: Preflight) -> None:
        names = "num_classes", "clean_accuracy", "noisy_accuracy", "disagreement", "warnings"
        measured = {name: getattr(found, name) for name in (*names, "arithmetic")}
        self._records[cell_id] = self._records[cell_id].model_copy(update=measured)
        self._attempt["engines"][cell_id] = f"{found.engine}, batch {found.batch_size}"

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._commit_at

    def commit(self, failures: list[Failure]) -> None:
        """Begin to store what has arrived, or raise the error of an earlier write."""
        # Sampling waits while storage is slow or down, so that unstored votes do not pile up.
        self._commits.wait()
        self._commit_at = time.monotonic() + COMMIT_SECONDS
        state = self._take_state(failures)
        self._commits.start(lambda: self._outlasting_outage(lambda: self._commit(state)))
        if not self._has_stored_draws:  # storage that takes no votes is found out at once
            self._commits.wait()
            self._has_stored_draws = state.attempt["draws"] > 0
        if not self._publishing.is_busy:
            self._publishing.wait()
            if time.monotonic() >= self._publish_at:
                self._publishing.start(lambda: self._outlasting_outage(self._publish))

    def end(self, failures: list[Failure], outcome: str) -> Results:
        """Store all that has arrived, and repeat any write that failed. None outlives this."""
        try:
            try:
                self._commit_last(failures, outcome)
            except KeyboardInterrupt:  # a second signal ends the wait for an outage, but no write
                self._commit_last_in_haste(failures, outcome)
                raise
            self._publishing.close()
            results: Results = self._outlasting_outage(self._publish)
            return results
        finally:
            self.retry_seconds = 0
            self._commits.close()
            self._publishing.close()

    def _commit_last(self, failures: list[Failure], outcome: str) -> None:
        self._commits.close()
        self._attempt |= {"finished": _now().isoformat(), "outcome": outcome}
        state = self._take_state(failures)
        self._outlasting_outage(lambda: self._commit(state))

    def _commit_last_in_haste(self, failures: list[Failure], outcome: str) -> None:
        self.retry_seconds = 0
        try:
            self._commit_last(failures, outcome)
        except KeyboardInterrupt as stop:  # a third signal ends even a write
            stop.args = (
                "Interrupted while storing. The last votes may not be stored: the same command "
                "resumes, and draws them again.",
            )
            raise

    def _take_state(self, failures: list[Failure]) -> _State:
        if self._arrived:
            self._unstored.append(pa.concat_tables(self._arrived))
            self._arrived = []
        cells = tuple(self._records.values())
        return _State(cells, self.parts.rows, failures, deepcopy(self._attempt))

    def _commit(self, state: _State) -> None:
        # A cell's arithmetic is on record before any vote that was drawn in it.
        if state.cells != self._manifest.cells:
            manifest = self._manifest.model_copy(update={"cells": state.cells})
            self._store.write_manifest(manifest)
            self._manifest = manifest
        # Votes go before parts: if the parts that they were made of outlive them, nothing is lost.
        while self._unstored:
            self._journal.append(self._unstored[0])
            self._unstored.popleft()
        self._write_if_changed(PARTS, state.parts, schemas.PARTS)
        self._write_if_changed(FAILURES, state.failures, schemas.FAILURES)
        self._store.write_attempt(state.attempt | {"updated": _now().isoformat()})
        self._journal.merge()

    def _write_if_changed(self, name: str, rows: list[Any], schema: Any) -> None:
        if rows != self._stored.get(name):
            self._store.write(name, schemas.from_rows(rows, schema))
            self._stored[name] = rows

    def _publish(self) -> Results:
        began = time.monotonic()
        results = Results(self._store, self._manifest)
        results.publish()
        cost = time.monotonic() - began
        self._publish_at = time.monotonic() + max(PUBLISH_SECONDS, cost / PUBLISH_SHARE)
        return results

    def _outlasting_outage(self, write: Callable[[], Any]) -> Any:
        down_since = None
        while True:
            try:
                return write()
            except OSError as error:
                cause = f"cannot write to {self._store.location} ({error})"
                if down_since is None and self.retry_seconds:
                    self._tell(f"Warning: {cause}. Trying again for {self.retry_seconds:g} s.")
                down_since = down_since or time.monotonic()
                if time.monotonic() >= down_since + self.retry_seconds:
                    self.retry_seconds = 0
                    raise RaycertError(
                        f"{cause}. What was stored is intact: free some space or restore access, "
                        "and the same command resumes"
                    ) from error
                time.sleep(min(1.0, self.retry_seconds))


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def _new_attempt(manifest: Manifest, replayed_draws: int) -> dict[str, Any]:
    installed = (found for name in sorted(LIBRARIES) for found in metadata.distributions(name=name))
    return {
        # Sorts by time, which makes the oldest vote of a key the one that counts.
        "id": f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}",
        "format": schemas.FORMAT,
        "started": _now().isoformat(),
        "finished": None,
        "outcome": "unfinished",
        "versions": {"python": platform.python_version()} | {d.name: d.version for d in installed},
        "devices": [],
        "engines": {},
        "draws": 0,
        "replayed_draws": replayed_draws,
        "sweep": manifest.sweep,
    }

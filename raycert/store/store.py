"""The files of one run."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from raycert.errors import InputError, RaycertError
from raycert.store import schemas
from raycert.store.folder import RunFolder
from raycert.store.manifest import Manifest, from_format_1

MANIFEST = "run.json"
PARTS = "staging/parts.parquet"
FAILURES = "failures/failures.parquet"
_REPLACE = ", and submit again to replace what it held"
_ATTEMPT_KEYS = {"started", "finished", "outcome", "versions", "devices", "draws", "sweep"}

_Result = TypeVar("_Result")


class Store:
    def __init__(self, location: str) -> None:
        self.folder = RunFolder(location)

    @property
    def location(self) -> str:
        return self.folder.location

    def manifest(self) -> Manifest | None:
        """None where nothing has been submitted yet."""
        if not self.folder.exists(MANIFEST):
            return None
        content = self.folder.read(MANIFEST).to_pybytes()
        try:
            stored = json.loads(content)
            version = int(stored["format"])
            manifest = Manifest.model_validate(stored) if version <= schemas.FORMAT else None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.location}/{MANIFEST} is damaged, or is not raycert's: move it away and "
                "submit the sweep again, which keeps every stored vote"
            ) from error
        if manifest is None:
            raise self._too_new(version)
        return from_format_1(manifest, self.attempts()) if version == 1 else manifest

    def write_manifest(self, manifest: Manifest) -> None:
        self.folder.write(MANIFEST, manifest.model_dump_json(indent=1).encode())

    def plan(self, name: str) -> pa.Table:
        return self.read(f"plans/{name}.parquet", schemas.PLAN)

    def write_plan(self, plan: pa.Table) -> str:
        """Store the planned examples under a name that their content decides."""
        content = _parquet(plan)
        name = hashlib.sha256(content).hexdigest()[:16]
        self.folder.write(f"plans/{name}.parquet", content)
        return name

    def votes(self) -> pa.Table:
        """Every stored row, oldest first. A key may appear twice: see `analysis.votes`."""
        return self.read_votes(lambda files: _joined(files, schemas.VOTES))

    def read_votes(self, take_in: Callable[[Iterator[pa.Table]], _Result]) -> _Result:
        """Give `take_in` each file's rows, oldest first. A merge makes it start again."""
        while True:
            # A listing made during a merge may miss both the new file and some that it replaces.
            # Then the next one has the new file.
            names = sorted({*self._vote_files(), *self._vote_files()})
            try:
                return take_in(self._read_each(names, schemas.VOTES))
            except FileNotFoundError:
                if set(names) <= set(self._vote_files()):
                    raise

    def attempts_with_votes(self) -> set[str]:
        """Their ids, from the names that `Journal` gives its files."""
        stems = (PurePosixPath(name).stem for name in self._vote_files())
        return {stem.rpartition("-")[0] or stem for stem in stems} - {"empty"}

    def parts(self) -> pa.Table:
        return self._read_if_there(PARTS, schemas.PARTS)

    def failures(self) -> pa.Table:
        return self._read_if_there(FAILURES, schemas.FAILURES)

    def attempts(self) -> list[dict[str, Any]]:
        """The record of each submit, oldest first."""
        return list(self.folder.each(self._attempt, self.folder.names("attempts", ".json")))

    def write_attempt(self, attempt: dict[str, Any]) -> None:
        self.folder.write(f"attempts/{attempt['id']}.json", json.dumps(attempt, indent=1).encode())

    def read(self, name: str, schema: pa.Schema) -> pa.Table:
        return self._as(schema, name, self._content(name))

    def read_as_stored(self, name: str) -> pa.Table:
        return self._decoded(name, self._content(name))

    def write(self, name: str, table: pa.Table) -> None:
        self.folder.write(name, _parquet(table))

    def _vote_files(self) -> list[str]:
        return self.folder.names("votes", ".parquet")

    def _read_each(self, names: list[str], schema: pa.Schema) -> Iterator[pa.Table]:
        for name, content in zip(names, self.folder.each(self._content, names), strict=True):
            yield self._as(schema, name, content)

    def _read_if_there(self, name: str, schema: pa.Schema) -> pa.Table:
        return self.read(name, schema) if self.folder.exists(name) else schema.empty_table()

    def _content(self, name: str) -> pa.Buffer:
        try:
            return self.folder.read(name)
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"{self.location}/{name} is missing: repeat the submit or import that made the run"
            ) from error

    def _as(self, schema: pa.Schema, name: str, content: pa.Buffer) -> pa.Table:
        try:
            return self._decoded(name, content).select(schema.names).cast(schema)
        except MemoryError:  # Arrow's is an ArrowException too
            raise
        except (pa.ArrowException, KeyError) as error:
            raise self._damaged(name, _REPLACE) from error

    def _decoded(self, name: str, content: pa.Buffer) -> pa.Table:
        try:
            file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
            # A thread that cannot start would look like damage.
            table = file.read(use_threads=False)
            version = int((table.schema.metadata or {})[schemas.FORMAT_KEY])
            if version <= schemas.FORMAT:
                return table
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, KeyError) as error:
            raise self._damaged(name, _REPLACE) from error
        raise self._too_new(version)

    def _attempt(self, name: str) -> dict[str, Any]:
        with suppress(ValueError):
            attempt = json.loads(self.folder.read(name).to_pybytes())
            if isinstance(attempt, dict) and attempt.keys() >= _ATTEMPT_KEYS:
                return attempt
        raise self._damaged(name, ", which loses no vote")

    def _damaged(self, name: str, then: str) -> RaycertError:
        return RaycertError(
            f"{self.location}/{name} is damaged, or is not raycert's: move it out of the run{then}"
        )

    def _too_new(self, version: int) -> InputError:
        return InputError(
            f"{self.location} is in format {version}, and this raycert reads up to "
            f"{schemas.FORMAT}: upgrade raycert"
        )


def _joined(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables([schema.empty_table(), *tables])


def _parquet(table: pa.Table) -> bytes:
    # An interrupted ParquetWriter leaves a valid file with rows missing, so never give it one.
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return bytes(sink.getvalue())

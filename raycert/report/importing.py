"""Making a run out of published logs."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from raycert.analysis.imported import log_file
from raycert.analysis.results import Results
from raycert.errors import InputError
from raycert.report.logfile import parse_log
from raycert.report.wording import cell_name
from raycert.store import schemas
from raycert.store.manifest import LogRecord, Manifest
from raycert.store.store import FAILURES, Store
from raycert.sweep.certify import DEFAULT_RADII, Certify

MAX_BYTES = 64 * 2**20

_SUFFIX = re.compile(r"\.(tsv|csv|txt|log)$", re.IGNORECASE)
_SIGMA = re.compile(r"(?<![a-z])sigma[-_= ]?([0-9]+(?:\.[0-9]+)?)(?![0-9a-z,]|_[0-9])", re.I)


@dataclass(frozen=True)
class Log:
    """A file, and what the user says about it that it does not record."""

    path: Path
    norm: str
    model: str | None = None
    sigma: float | None = None
    dataset: str | None = None
    examples: int | None = None
    alpha: float | None = None

    def read(self) -> tuple[LogRecord, pa.Table]:
        with self.path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{self.path} passes the limit of 64 MiB for a log: is it one?")
        rows = parse_log(content, str(self.path))
        if self.examples is not None and self.examples < len(rows):
            raise InputError(
                f"{self.path} has {len(rows):,} rows, more than --examples {self.examples}: give "
                "the number of examples that were planned"
            )
        model, sigma = self._named()
        identity = json.dumps([self.dataset, model, sigma, self.norm])
        return LogRecord(
            cell_id=hashlib.sha256(identity.encode()).hexdigest()[:16],
            dataset=self.dataset,
            model=model,
            measure="gaussian" if sigma else None,
            scale=sigma,
            std=sigma,
            examples=self.examples or len(rows),
            norm=self.norm,
            alpha=self.alpha,
            file=self.path.name,
            file_sha256=hashlib.sha256(content).hexdigest(),
        ), rows

    def _named(self) -> tuple[str, float | None]:
        """The model and sigma, by default from a file name such as `resnet_sigma_0.25.tsv`."""
        stem = _SUFFIX.sub("", self.path.name)
        found = _SIGMA.search(stem)
        model = _SIGMA.sub("", stem, count=1).strip("-_. ") or "imported"
        return self.model or model, self.sigma or (found and float(found[1])) or None


def import_logs(logs: Sequence[Log], output: str, tell: Callable[[str], None]) -> Results:
    """Add logs to a run, or none if any is refused. Each replaces an earlier one of its name."""
    read = [log.read() for log in logs]
    _refuse_namesakes(logs, [record for record, _ in read])
    store = Store(output)
    _earlier(store)  # refused before the lock, which a submit may hold for days
    with store.folder.lock(lambda: tell("Waiting for another command that writes to this run.")):
        earlier = _earlier(store)
        records = {record.cell_id: record for record in earlier.logs} if earlier else {}
        radii = dict(earlier.certify.radii) if earlier else {}
        for record, rows in read:
            if record.cell_id in records:
                tell(f"Replaced the earlier log of {cell_name(record)}.")
            store.write(log_file(record), rows)
            records[record.cell_id] = record
            radii.setdefault(record.norm, DEFAULT_RADII)
        certify = Certify(radii=radii)
        manifest = Manifest(
            cells=(), logs=tuple(records.values()), certify=certify, sampled_for=certify, sweep={}
        )
        store.write_manifest(manifest)
        # Every table of a run can be read, even where it has no rows.
        store.write("votes/empty.parquet", schemas.VOTES.empty_table())
        store.write(FAILURES, schemas.FAILURES.empty_table())
        results = Results(store, manifest)
        results.publish()
    return results


def _earlier(store: Store) -> Manifest | None:
    manifest = store.manifest()
    is_sweeps = not manifest.logs if manifest else store.folder.names("votes", ".parquet")
    if is_sweeps:
        raise InputError(
            f"{store.location} is a sweep's output: import into another --output, and give both "
            "runs to 'raycert report'"
        )
    return manifest


def _refuse_namesakes(logs: Sequence[Log], records: Sequence[LogRecord]) -> None:
    seen: dict[str, Log] = {}
    for log, record in zip(logs, records, strict=True):
        if (other := seen.setdefault(record.cell_id, log)) is not log:
            raise InputError(
                f"{other.path} and {log.path} would both be '{cell_name(record)}': tell them apart "
                "with a --model or a --sigma for each log"
            )

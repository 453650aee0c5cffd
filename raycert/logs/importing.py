"""Making a run out of logs."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from raycert.analysis.imported import log_file
from raycert.analysis.results import Results
from raycert.errors import InputError
from raycert.logs.facts import FACTS, Facts
from raycert.logs.names import norm_in, norm_of_column, read_name
from raycert.logs.tsv import parse_log
from raycert.report.grids import suitable_radii
from raycert.report.wording import printable
from raycert.store import schemas
from raycert.store.manifest import LogRecord, Manifest
from raycert.store.store import FAILURES, Store
from raycert.sweep.certify import DEFAULT_RADII, Certify

MAX_BYTES = 64 * 2**20

# What each of these facts means for a reader, as a warning on the imported cell.
WARNINGS = {
    "lower_bounds": "its radii come from adaptive sampling, so its accuracies are lower bounds.",
    "copies": "many of its examples are copies of each other, so it cannot be signed off.",
    "skewed": "its examples are no sample of the dataset, so it cannot be signed off.",
    "outdated": "it was exported after a later submit had failed or was refused, so it may be "
    "about a former model, and cannot be signed off.",
}


@dataclass(frozen=True)
class LogToImport:
    """A file, and what the user says about it."""

    path: Path
    norm: str | None = None
    model: str | None = None
    sigma: float | None = None
    dataset: str | None = None
    examples: int | None = None
    alpha: float | None = None
    column: str | None = None  # of the radii

    def read(self) -> tuple[LogRecord, pa.Table]:
        with self.path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{self.path} passes the limit of 64 MiB for a log: shorten it")
        rows, recorded = parse_log(content, str(self.path), self.column)
        self._refuse_contradictions(recorded)
        facts: Facts = dict.fromkeys(("dataset", "measure", "scale", "std", "alpha"))
        facts["examples"] = len(rows)
        if not recorded:
            facts |= self._named()
        facts |= self._given()
        facts |= recorded  # it agrees with the flags, and has all its digits
        if facts["examples"] < len(rows):
            raise InputError(
                f"{self.path} has {len(rows):,} rows, more than --examples {self.examples}: give "
                "the number of examples that were planned"
            )
        record = {
            "cell_id": _cell_id(facts),
            "options": {"levels": facts["levels"]} if "levels" in facts else {},
            "alpha": 0.0 if facts.get("exact") else facts["alpha"],
            "warnings": [warning for name, warning in WARNINGS.items() if facts.get(name)],
            "file": self.path.name,
            "file_sha256": hashlib.sha256(content).hexdigest(),
        }
        return LogRecord.model_validate(facts | record), rows

    def _flags(self) -> dict[str, Facts]:
        """What each flag that was given says."""
        plain = ("norm", "model", "dataset", "examples", "alpha")
        flags = {name: {name: getattr(self, name)} for name in plain if getattr(self, name)}
        if self.sigma:
            flags["sigma"] = _noise("gaussian", self.sigma)
        return flags

    def _given(self) -> Facts:
        return {name: value for said in self._flags().values() for name, value in said.items()}

    def _refuse_contradictions(self, recorded: Facts) -> None:
        for flag, said in self._flags().items():
            for name, value in said.items():
                if name in recorded and not _agree(value, recorded[name]):
                    raise InputError(
                        printable(
                            f"--{flag} {getattr(self, flag)} contradicts {self.path}, which "
                            f"records that its {name} is {recorded[name]}: leave the flag out"
                        )
                    )

    def _named(self) -> Facts:
        """What the file's name says, for a log that records nothing."""
        leading = norm_in(self.path.name)
        if not self.norm and leading not in (None, "l2"):
            raise InputError(
                f"{self.path} does not record its norm, and its name begins with {leading}: add "
                f"--norm {leading} if its radii are {leading} radii, or else --norm l2"
            )
        of_column = norm_of_column(self.column or "")
        if not self.norm and of_column not in (None, "l2"):
            raise InputError(
                f"{self.path} does not record its norm, and --column names {of_column}: add "
                f"--norm {of_column} if its radii are {of_column} radii, or else --norm l2"
            )
        norm = self.norm or "l2"
        model, measure, scale = read_name(self.path.name, norm, is_sigma_known=bool(self.sigma))
        return {"norm": norm, "model": model} | _noise(measure, scale)


def _noise(measure: str | None, scale: float | None) -> Facts:
    # The std of other measures may depend on the dimension, which a name does not give.
    return {"measure": measure, "scale": scale, "std": scale if measure == "gaussian" else None}


def _agree(given: object, recorded: object) -> bool:
    if isinstance(given, float) and isinstance(recorded, float):
        return math.isclose(given, recorded, rel_tol=1e-5)  # names and tables have six digits
    return given == recorded


def _cell_id(facts: Facts) -> str:
    """A fact that the first release did not know enters the id only where it is not the default.

    So a log that is imported again still replaces its earlier self.
    """
    original = ("dataset", "model", "scale", "norm")
    identity = [facts[name] for name in original]
    for name, fact in FACTS.items():
        is_default = facts.get(name) is None or (name, facts[name]) == ("measure", "gaussian")
        if fact.tells_apart and name not in original and not is_default:
            identity.append([name, facts[name]])
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]


def import_logs(logs: Sequence[LogToImport], output: str, tell: Callable[[str], None]) -> Results:
    """Add logs to a run, or none if any is refused. Each replaces an earlier one of its name."""
    read = [log.read() for log in logs]
    _refuse_same_cell(logs, [record for record, _ in read])
    store = Store(output)
    _earlier(store)  # refuses a sweep's run without waiting for its lock, which may take days
    busy = "Waiting for another command that writes to this run."
    with store.folder.lock(lambda: tell(busy)), store.folder.all_or_none():
        earlier = _earlier(store)
        records = {record.cell_id: record for record in earlier.logs} if earlier else {}
        radii = dict(earlier.certify.radii) if earlier else {}
        replaced = [record for record, _ in read if record.cell_id in records]
        for record, rows in read:
            store.write(log_file(record), rows)
            records[record.cell_id] = record
            radii.setdefault(record.norm, _default_radii(record.norm, read))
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
    for record in replaced:
        tell(f"Replaced the earlier log of {record.title}.")
    return results


def _default_radii(norm: str, read: Sequence[tuple[LogRecord, pa.Table]]) -> tuple[float, ...]:
    if norm == "l2":
        return DEFAULT_RADII  # those of the field's tables
    radii = (rows["radius"].to_numpy() for record, rows in read if record.norm == norm)
    return suitable_radii(norm, max(float(some.max()) for some in radii), of_images=True)


def _earlier(store: Store) -> Manifest | None:
    manifest = store.manifest()
    if manifest:
        belongs_to_a_sweep = not manifest.logs
    else:
        belongs_to_a_sweep = bool(store.folder.names("votes", ".parquet"))
    if belongs_to_a_sweep:
        raise InputError(
            f"{store.location} is a sweep's output: import into another --output, and give both "
            "runs to 'raycert report'"
        )
    return manifest


def _refuse_same_cell(logs: Sequence[LogToImport], records: Sequence[LogRecord]) -> None:
    seen: dict[str, LogToImport] = {}
    for log, record in zip(logs, records, strict=True):
        other = seen.setdefault(record.cell_id, log)
        if other is not log:
            raise InputError(
                f"{other.path} and {log.path} would both be '{record.title}': tell them apart "
                "with a --model or a --sigma for each log or, if raycert exported them, import "
                "them into different runs"
            )

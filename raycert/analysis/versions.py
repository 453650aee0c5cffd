"""Versions of a model: a run's present cells or its former ones, and which answers to which."""

import hashlib
import re
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from raycert.analysis.derive import CellResults
from raycert.analysis.results import Results
from raycert.errors import InputError
from raycert.store.manifest import CellRecord
from raycert.sweep.behaviour import has_changed
from raycert.sweep.certify import Certify

PREVIOUS = "previous"
NO_TENSORS = hashlib.sha256().hexdigest()
_NAME = re.compile(rf"(.+)@({PREVIOUS}|[0-9a-f]{{4,16}})", re.DOTALL)

# What two cells must share to answer to each other, in the order in which it is tried.
_LIKENESSES: tuple[Callable[[CellRecord], Hashable], ...] = (
    lambda cell: cell.title,
    lambda cell: cell.model_title,
    lambda cell: (cell.noise_name, cell.model_seed),
    lambda cell: None,
)


class VersionName(NamedTuple):
    """`RUN`, `RUN@previous`, or `RUN@` and the start of a cell's id."""

    run: str
    tag: str | None = None

    @classmethod
    def of(cls, typed: str) -> "VersionName":
        tagged = _NAME.fullmatch(typed)
        return cls(*tagged.groups()) if tagged else cls(typed)

    def __str__(self) -> str:
        return f"{self.run}@{self.tag}" if self.tag else self.run


@dataclass(frozen=True)
class Version:
    """One cell, with the sweep that sampled it."""

    run: Results
    found: CellResults
    sweep: dict[str, Any]

    @property
    def cell(self) -> CellRecord:
        return self.found.cell

    def asked(self, certify: Certify) -> "Version":
        return replace(self, found=replace(self.found, certify=certify))


def versions_in(run: Results, tag: str | None) -> list[Version]:
    if run.manifest.logs:
        raise InputError(
            f"{run.store.location} holds imported logs, which cannot show that their inputs are "
            "another run's: 'raycert report' shows runs and logs side by side"
        )
    current = [Version(run, found, run.manifest.sweep) for found in run.current]
    if tag is None:
        return current
    former = former_cells(run)
    if tag == PREVIOUS:
        latest = {cell.title: cell for cell in reversed(former)}  # a manifest has them first
        chosen = list(partners(run.manifest.current, list(latest.values())).values())
    else:
        chosen = [c for c in (*run.manifest.current, *former) if c.cell_id.startswith(tag)]
    if not chosen or (tag != PREVIOUS and len(chosen) > 1):
        others = "; ".join(f"@{cell.cell_id} ({cell.title})" for cell in former[:10])
        remedy = f"its former cells are {others}" if former else "it has no former cell with votes"
        raise InputError(f"@{tag} does not name a version in {run.store.location}: {remedy}")

    present = {version.cell.cell_id: version for version in current}
    versions = []
    for cell in chosen:
        plan, sweep = run.store.plan(cell.plan), _last_sweep(run, cell)
        certify = Certify.model_validate(sweep.get("certify", {}))
        found = CellResults(cell, certify, certify, plan, run.grouped.of_cell(cell.cell_id, plan))
        versions.append(present.get(cell.cell_id) or Version(run, found, sweep))
    return versions


def former_cells(run: Results) -> list[CellRecord]:
    """Those with votes, the latest first."""
    return [cell for cell in run.manifest.cells if not cell.current and cell.cell_id in run.grouped]


def may_be_one_model(old: CellRecord, new: CellRecord) -> bool:
    """Other settings, or an edit of the code, do not show that a model is another."""
    if old.precision == new.precision and has_changed(old.behaviour, new.behaviour):
        return False
    return _substance(old) == _substance(new)


def _substance(cell: CellRecord) -> set[str | None]:
    """The hash of its weights, or of all its files if it has none."""
    if cell.weights_sha256 not in (None, NO_TENSORS):
        return {cell.weights_sha256}
    return {cell.code_sha256, *(file.sha256 for file in cell.files)}


def partners(
    new: Sequence[CellRecord], old: Sequence[CellRecord], chosen: Collection[str] = ()
) -> dict[str, CellRecord]:
    """The old cell of each new cell's id, where only one can be meant."""
    if len(old) == len(chosen) == 1:  # the user has left no other choice
        return dict(zip(chosen, old, strict=True))
    found: dict[str, CellRecord] = {}
    for likeness in _LIKENESSES:
        taken = {cell.cell_id for cell in found.values()}
        new_left = [cell for cell in new if cell.cell_id not in found]
        old_left = [cell for cell in old if cell.cell_id not in taken]
        new_alone, old_alone = _alone(new_left, likeness), _alone(old_left, likeness)
        found |= {c.cell_id: old_alone[key] for key, c in new_alone.items() if key in old_alone}
    return found


def why_not_comparable(old: CellResults, new: CellResults) -> str | None:
    """Why the two do not face the same inputs and the same attacker, if they do not."""
    if not old.plan["example"].equals(new.plan["example"]):
        return "they were not tested on the same examples"
    if not old.plan["label"].equals(new.plan["label"]):
        return "the examples' labels differ"
    if not old.plan.equals(new.plan):
        return "the examples' inputs differ"
    if old.cell.feature_units != new.cell.feature_units:
        return "'units' or 'fixed' differ, so a radius means another attack"
    if old.cell.levels != new.cell.levels:
        return "'levels' differ, so the attacks lie on other grids"
    if old.certify.within_bounds != new.certify.within_bounds:
        return "only one keeps the attacker within the data's bounds"
    if new.certify.within_bounds and old.cell.width != new.cell.width:
        return "the data's bounds differ, and the attacker must stay within them"
    return None


def _alone(
    cells: Sequence[CellRecord], likeness: Callable[[CellRecord], Hashable]
) -> dict[Hashable, CellRecord]:
    groups: dict[Hashable, list[CellRecord]] = {}
    for cell in cells:
        groups.setdefault(likeness(cell), []).append(cell)
    return {key: group[0] for key, group in groups.items() if len(group) == 1}


def _last_sweep(run: Results, cell: CellRecord) -> dict[str, Any]:
    """That of the last submit which sampled the cell."""
    sweeps = [a["sweep"] for a in run.store.attempts() if cell.cell_id in a.get("engines", {})]
    return dict(sweeps[-1] if sweeps else run.manifest.sweep)

"""The version that a model must not fall behind, and its cell for each of the model's."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from raycert import locations
from raycert.analysis.derive import CellResults
from raycert.analysis.results import Results, read_results
from raycert.analysis.versions import (
    PREVIOUS,
    Version,
    VersionName,
    former_cells,
    may_be_one_model,
    partners,
    versions_in,
    why_not_comparable,
)
from raycert.errors import InputError
from raycert.report.wording import some
from raycert.store.manifest import CellRecord


@dataclass(frozen=True)
class Baseline:
    name: VersionName
    max_drop: float

    def partners_of(
        self, run: Results, cells: Sequence[CellResults], within_bounds: bool | None
    ) -> dict[str, Version]:
        """By the id of each of `cells`, which are the run's. InputError unless all can be paired.

        `within_bounds`, if given, is the threat for both.
        """
        is_own = _place(run.store.location) == _place(self._run.store.location)
        if is_own and self.name.tag is None:
            raise InputError(
                f"the baseline is the run itself: give another run, or {self.name}@{PREVIOUS} "
                "for the model that this one replaced"
            )
        old = {v.cell.cell_id: v for v in versions_in(run if is_own else self._run, self.name.tag)}
        chosen = [found.cell.cell_id for found in cells]
        matched = partners(run.manifest.current, [each.cell for each in old.values()], chosen)
        paired = {}
        for found in cells:
            if found.cell.cell_id not in matched:
                raise InputError(
                    f"no cell of the baseline answers to {found.cell.title}: choose cells with "
                    "--model and --scale, and the baseline's with RUN@CELL_ID. It has "
                    + some([f"{v.cell.title} (@{v.cell.cell_id})" for v in old.values()])
                )
            version = old[matched[found.cell.cell_id].cell_id]
            if self.name.tag == PREVIOUS and may_be_one_model(version.cell, found.cell):
                raise InputError(self._why_not_previous(version.run, found.cell))
            if within_bounds is not None:
                version = version.asked(found.certify)
            if reason := why_not_comparable(version.found, found):
                remedy = "submit the baseline's model with this sweep's data and threat"
                has_int8 = "int8" in (version.cell.precision, found.cell.precision)
                if has_int8 and len(version.found.plan) != len(found.plan):
                    remedy += (
                        ". int8 leaves out the examples that it is calibrated on: give it "
                        "'train.dataset' in a new output, or put both models in one sweep"
                    )
                raise InputError(
                    f"{found.cell.title} cannot be held to the baseline, since {reason}: {remedy}"
                )
            paired[found.cell.cell_id] = version
        return paired

    def _why_not_previous(self, run: Results, cell: CellRecord) -> str:
        """A retry with another setting would hold a failed model to its own former votes."""
        others = [each for each in former_cells(run) if not may_be_one_model(each, cell)]
        listed = some([f"{each.title} (@{each.cell_id})" for each in others]) if others else "none"
        return (
            f"{self.name} has the weights of {cell.title}, so it may be the same model under other "
            f"settings: name the baseline as RUN@CELL_ID. Former cells of other models: {listed}"
        )

    @cached_property
    def _run(self) -> Results:
        return read_results(self.name.run)


def _place(location: str) -> str:
    return location.rstrip("/") if locations.is_uri(location) else os.path.realpath(location)

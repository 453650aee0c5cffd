"""Stages that are sampled in several pieces, kept until they are whole."""

from typing import Self

import pyarrow as pa

from raycert.analysis.groups import GroupedVotes, of_examples
from raycert.analysis.votes import KEY
from raycert.store import schemas
from raycert.store.schemas import StageRow

Key = tuple[str, int, int, str]  # cell, example, stage, input digest


class Parts:
    """Each draw of a stage is held at most once, however often it is added."""

    def __init__(self) -> None:
        self._parts: dict[Key, list[StageRow]] = {}

    @classmethod
    def unfinished(cls, stored: pa.Table, votes: GroupedVotes) -> Self:
        """The stored parts, less those of whole stages, which a kill in mid-commit leaves."""
        parts = cls()
        for part in schemas.to_stage_rows(stored):
            parts._keep(part)
        for cell_id in stored["cell_id"].unique().to_pylist():
            nearby = of_examples(votes.of_cell(cell_id), parts.examples(cell_id))
            for whole in zip(*nearby.select(KEY).to_pydict().values(), strict=True):
                parts._parts.pop(whole, None)
        return parts

    @property
    def rows(self) -> list[StageRow]:
        return [part for parts in self._parts.values() for part in parts]

    def examples(self, cell_id: str) -> list[int]:
        return [example for cell, example, _, _ in self._parts if cell == cell_id]

    def add(self, part: StageRow, size: int) -> StageRow | None:
        """The whole stage of `size` draws, if `part` completes it."""
        parts = self._keep(part)
        if sum(kept.n for kept in parts) < size:
            return None
        del self._parts[_key(part)]
        return schemas.summed(parts) if len(parts) > 1 else part

    def gaps(self, key: Key, size: int) -> list[tuple[int, int]]:
        """The ranges of a stage's draws that are still to be sampled."""
        held = sorted((part.start, part.start + part.n) for part in self._parts.get(key, ()))
        starts = [0, *(stop for _, stop in held)]
        stops = [*(start for start, _ in held), size]
        return [(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]

    def _keep(self, part: StageRow) -> list[StageRow]:
        parts = self._parts.setdefault(_key(part), [])
        if all(part.start >= p.start + p.n or p.start >= part.start + part.n for p in parts):
            parts.append(part)
        return parts


def _key(vote: StageRow) -> Key:
    return vote.cell_id, vote.example, vote.stage, vote.input_digest

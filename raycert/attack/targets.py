"""What is attacked: a run's cells, rebuilt from its sweep, and the radii that it has stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raycert.analysis.results import Results
from raycert.data import Example, Examples, open_dataset
from raycert.driver.rebuilding import (
    ELSEWHERE,
    rebuilt,
    refuse_other_features,
    refuse_replaced_files,
    suggesting_sweep,
    with_stored_int8,
)
from raycert.errors import InputError, RaycertError
from raycert.store.manifest import CellRecord
from raycert.store.store import Store
from raycert.sweep import expand
from raycert.sweep.cells import Cell
from raycert.sweep.sweep import Sweep

_COLUMNS = ["cell_id", "example", "norm", "prediction", "radius"]


class Claim(NamedTuple):
    """The smoothed classifier predicts this class everywhere strictly within this radius."""

    prediction: int
    radius: float


class Subject(NamedTuple):
    index: int  # type: ignore[assignment]
    example: Example | None  # None if it cannot be read, and so was never certified
    claims: dict[str, Claim]  # the largest of any certificate, by norm


@dataclass(frozen=True)
class Target:
    record: CellRecord
    cell: Cell
    examples: Examples
    chosen: dict[int, str]  # example: its digest when the run was planned
    claims: dict[int, dict[str, Claim]]

    def subjects(self) -> Iterator[Subject]:
        for index, digest in self.chosen.items():
            claims = self.claims.get(index, {})
            try:
                example = self.examples.read(index)
            except InputError:
                example = None
            if example.digest != digest if example else claims:
                raise InputError(f"example {index} is not what the run certified: {ELSEWHERE}")
            yield Subject(index, example, claims)


def targets(
    results: Results, sweep: Sweep, records: Sequence[CellRecord], count: int, seed: int
) -> list[Target]:
    """These cells, each with `count` of its planned examples, chosen without a look at votes."""
    with suggesting_sweep():
        examples = open_dataset(sweep.dataset)
    refuse_other_features(records[0], examples)
    with suggesting_sweep():
        features = records[0].features  # a run's current cells share their dataset
        cells = expand.cells(sweep, examples.shape, features=features)
    found = []
    for record in records:
        plan = results.store.plan(record.plan)
        # A larger count keeps a smaller one's examples.
        rows = np.argsort(np.random.PCG64(seed).random_raw(len(plan)), kind="stable")[:count]
        picked = plan.take(np.sort(rows)).to_pydict()
        chosen = dict(zip(picked["example"], picked["input_digest"], strict=True))
        claims = _claims(results.store, record, list(chosen))
        cell = with_stored_int8(rebuilt(record, cells), results.store)
        refuse_replaced_files(record, cell)
        found.append(Target(record, cell, examples, chosen, claims))
    return found


def _claims(store: Store, record: CellRecord, chosen: list[int]) -> dict[int, dict[str, Claim]]:
    """As they stand in the stored table, which is what users read, and not derived again."""
    name = f"certificates/{record.cell_id}.raycert.parquet"
    wanted = pc.field("example").isin(chosen) & pc.field("prediction").is_valid()
    try:
        table = pq.read_table(pa.BufferReader(store.folder.read(name)), columns=_COLUMNS)
        rows = table.filter(wanted & (pc.field("radius") > 0)).sort_by("radius").to_pylist()
    except (OSError, pa.ArrowException) as error:
        raise RaycertError(
            f"{store.location}/{name} is missing or damaged: 'raycert certify' writes it again"
        ) from error
    claims: dict[int, dict[str, Claim]] = {}
    for row in rows:
        claim = Claim(int(row["prediction"]), row["radius"])
        claims.setdefault(row["example"], {})[row["norm"]] = claim
    return claims

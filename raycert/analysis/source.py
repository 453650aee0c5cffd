"""What a cell with votes and an imported log have in common: their two derived tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from raycert.analysis.curves import Curve
from raycert.maths.numerics import Floats
from raycert.schemes import Ints
from raycert.store import schemas
from raycert.store.manifest import CellRecord, LogRecord
from raycert.sweep.certify import Certify


@dataclass(frozen=True)
class Source(ABC):
    cell: CellRecord | LogRecord
    certify: Certify

    @cached_property
    @abstractmethod
    def done(self) -> Ints:
        """The examples that have their result, in order."""

    @abstractmethod
    def curves(self) -> Iterator[Curve]:
        """One for each certificate and norm."""

    @abstractmethod
    def certificates(self) -> Iterator[pa.Table]:
        """A table for each certificate and norm."""

    def accuracy(self) -> Iterator[pa.Table]:
        """A table for each certificate and norm."""
        for curve in self.curves():
            grid = self.certify.radii[curve.norm]
            yield schemas.from_columns(
                schemas.ACCURACY,
                len(grid),
                **curve.names,
                **curve.columns(grid),
                examples=self.cell.examples,
                examples_done=len(self.done),
                algorithm1_estimate=self._algorithm_1(curve),
            )

    def _algorithm_1(self, curve: Curve) -> Floats | None:
        return None


def outcomes(undecided: str, established: Any, correct: Any) -> pa.Array:
    return pa.array([undecided, "wrong", "certified"]).take(established.astype(int) + correct)

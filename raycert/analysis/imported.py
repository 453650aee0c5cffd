"""An imported log's results. It has radii, and no votes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.curves import NOT_CORRECT, Curve
from raycert.analysis.source import Source, outcomes
from raycert.schemes import Ints
from raycert.store import schemas
from raycert.store.manifest import LogRecord

AS_LOGGED = "as_logged"  # in place of a certificate: a log does not say which theorem it used


def log_file(log: LogRecord) -> str:
    return f"logs/{log.cell_id}.parquet"


@dataclass(frozen=True)
class LogResults(Source):
    cell: LogRecord
    rows: pa.Table  # sorted by example

    @cached_property
    def done(self) -> Ints:
        return np.asarray(self.rows["example"].to_numpy())

    def curves(self) -> Iterator[Curve]:
        if self.cell.norm in self.certify.radii:
            yield self._curve

    def certificates(self) -> Iterator[pa.Table]:
        correct = self._curve.radii != NOT_CORRECT
        yield schemas.from_columns(
            schemas.CERTIFICATES,
            len(correct),
            **self._curve.names,
            **{name: self.rows[name] for name in ("example", "label", "prediction", "radius")},
            **dict.fromkeys(("n", "p_lower", "p_upper", "tight")),
            correct=correct,
            outcome=outcomes("abstained", self.rows["prediction"].is_valid().to_numpy(), correct),
        )

    @cached_property
    def _curve(self) -> Curve:
        correct = pc.equal(self.rows["prediction"], self.rows["label"]).fill_null(False).to_numpy()
        return Curve(
            self.cell,
            self.rows.select(["example", "label"]),
            AS_LOGGED,
            self.cell.norm,
            self.cell.alpha,
            examples=self.done,
            radii=np.where(correct, self.rows["radius"].to_numpy(), NOT_CORRECT),
            abstained=None if self.cell.lower_bounds else self.rows["prediction"].null_count,
            stopped_for=() if self.cell.lower_bounds else None,
            within_bounds=self.cell.within_bounds,
            counts_equal_radius=not self.cell.open_ball,
        )

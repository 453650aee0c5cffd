"""An imported log's `certificates` and `accuracy`. It has radii, and no votes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.derive import shares
from raycert.analysis.votes import Ints
from raycert.store import schemas
from raycert.store.manifest import LogRecord
from raycert.sweep.certify import Certify

AS_LOGGED = "as_logged"  # in place of a certificate: a log does not say which theorem it used


def log_file(log: LogRecord) -> str:
    return f"logs/{log.cell_id}.parquet"


@dataclass(frozen=True)
class LogResults:
    cell: LogRecord
    rows: pa.Table  # sorted by example
    certify: Certify

    @cached_property
    def done(self) -> Ints:
        return np.asarray(self.rows["example"].to_numpy())

    def verdicts(self) -> tuple[Any, Any]:
        """Whether each example has a prediction, and whether that is its label."""
        prediction = self.rows["prediction"]
        correct = pc.equal(prediction, self.rows["label"]).fill_null(False)
        return prediction.is_valid().to_numpy(), correct.to_numpy()

    def certificates(self) -> Iterator[pa.Table]:
        established, correct = self.verdicts()
        outcomes = pa.array(["abstained", "wrong", "certified"])
        yield schemas.from_columns(
            schemas.CERTIFICATES,
            len(correct),
            **self._names(),
            **{name: self.rows[name] for name in ("example", "label", "prediction", "radius")},
            **dict.fromkeys(("n", "p_lower", "p_upper", "tight")),
            correct=correct,
            outcome=outcomes.take(established.astype(int) + correct),
        )

    def accuracy(self) -> Iterator[pa.Table]:
        """Counts `radius >= r`, as published tables do, unless the log records open balls."""
        grid = self.certify.radii.get(self.cell.norm, ())
        _, correct = self.verdicts()
        radii = np.sort(self.rows["radius"].to_numpy()[correct])
        short = np.searchsorted(radii, grid, side="right" if self.cell.open_ball else "left")
        certified = len(radii) - short
        yield schemas.from_columns(
            schemas.ACCURACY,
            len(grid),
            **self._names(),
            **shares(certified, len(correct), self.cell.examples),
            radius=grid,
            lower_bound=self.cell.lower_bounds,
            algorithm1_estimate=None,
        )

    def _names(self) -> dict[str, Any]:
        names = {"cell_id", "model", "measure", "scale", "std", "scheme", "norm", "alpha"}
        return self.cell.model_dump(include=names) | {"certificate": AS_LOGGED, "bound": None}

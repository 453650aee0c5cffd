"""A report for programs. Nothing is rounded."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from raycert.analysis.compare import envelopes, pairs
from raycert.analysis.curves import Curve
from raycert.report.notes import all_notes
from raycert.report.report import Report
from raycert.report.wording import printable

Record = dict[str, Any]

FORMULA_STARTS = ("=", "+", "-", "@")
CELL_FIELDS = ("cell_id", "dataset", "model", "measure", "scale", "std", "scheme", "n")


def as_csv(report: Report) -> str:
    """A row for each cell, certificate, norm and radius."""
    records = list(_accuracy_records(report))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(records[0])
    writer.writerows(map(safe_for_spreadsheets, record.values()) for record in records)
    return text.getvalue().removesuffix("\n")


def as_json(report: Report) -> str:
    whole = {
        "complete": report.complete,
        "accuracy": list(_accuracy_records(report)),
        "envelope": list(_envelope_records(report)),
        "differences": list(_difference_records(report)),
        "failures": report.failures,
        "notes": all_notes(report, intervals=True),
    }
    return json.dumps(whole, indent=1)


def safe_for_spreadsheets(value: Any) -> Any:
    """A spreadsheet would run text that looks like a formula. An apostrophe keeps it text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def _accuracy_records(report: Report) -> Iterator[Record]:
    for curve in report.curves:
        planned = curve.cell.examples
        about = _names(curve) | {
            "alpha": curve.alpha,
            "bound": curve.bound,
            "examples": planned,
            "examples_done": len(curve.radii),
        }
        summary = {
            "complete": not curve.missing,
            "abstention_rate": None if curve.abstained is None else curve.abstained / planned,
            "average_radius": curve.average_radius,
            "radius_limit": curve.reach,
            **_threat(curve),
        }
        for entry in curve.entries(report.grids[curve.norm]):
            yield about | entry._asdict() | summary


def _envelope_records(report: Report) -> Iterator[Record]:
    """The winning level at each radius."""
    for envelope in envelopes(report.curves):
        grid = report.grids[envelope.curves[0].norm]
        columns = zip(*(curve.entries(grid) for curve in envelope.curves), strict=True)
        for winner, entries in zip(envelope.winners(grid), columns, strict=True):
            yield _names(envelope.curves[winner]) | {
                "radius": entries[winner].radius,
                "certified_accuracy": entries[winner].certified_accuracy,
                "lower_bound": any(entry.lower_bound for entry in entries),
                "complete": not any(curve.missing for curve in envelope.curves),
                **_threat(envelope.curves[0]),
            }


def _difference_records(report: Report) -> Iterator[Record]:
    for pair in pairs(report.curves):
        baseline = _names(pair.baseline)
        names = _names(pair.curve) | {
            f"baseline_{name}": baseline[name] for name in ("run", "cell_id", "model")
        }
        for found in pair.differences(report.grids[pair.curve.norm]):
            yield names | found._asdict() | _threat(pair.curve)


def _names(curve: Curve) -> Record:
    cell = {name: getattr(curve.cell, name) for name in CELL_FIELDS}
    return {"run": curve.run, **cell, "certificate": curve.certificate, "norm": curve.norm}


def _threat(curve: Curve) -> Record:
    cell = curve.cell
    return {"levels": cell.levels, "within_bounds": curve.within_bounds, "units": cell.units}

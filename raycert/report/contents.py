"""A whole report as tables for people, or as records for programs."""

from collections.abc import Iterator
from typing import Any

from raycert.report import accuracy_tables, notes
from raycert.report.compare import envelopes, pairs
from raycert.report.curves import Curve
from raycert.report.report import Report
from raycert.report.table import Table

Record = dict[str, Any]

_OF_CELL = "cell_id", "dataset", "model", "measure", "scale", "std", "scheme", "n"


def tables_in(report: Report, norm: str, *, intervals: bool) -> Iterator[Table]:
    curves, grid = report.in_norm(norm), report.grids[norm]
    yield accuracy_tables.accuracy_table(curves, grid, intervals=intervals)
    yield accuracy_tables.summary_table(curves)
    if found := envelopes(curves):
        yield accuracy_tables.envelope_table(found, grid)
    if paired := pairs(curves):
        yield accuracy_tables.difference_table(paired, grid)


def all_tables(report: Report, *, intervals: bool) -> list[Table]:
    return [t for norm in report.grids for t in tables_in(report, norm, intervals=intervals)]


def all_notes(report: Report, *, intervals: bool) -> list[str]:
    explained = notes.about_intervals(report) if intervals else []
    return [*explained, *notes.remarks(report), *notes.cautions(report)]


def accuracy_records(report: Report) -> Iterator[Record]:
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
        }
        for entry in curve.entries(report.grids[curve.norm]):
            yield about | entry._asdict() | summary


def envelope_records(report: Report) -> Iterator[Record]:
    """The winning level at each radius."""
    for envelope in envelopes(report.curves):
        grid = report.grids[envelope.levels[0].norm]
        columns = zip(*(curve.entries(grid) for curve in envelope.levels), strict=True)
        for winner, entries in zip(envelope.winners(grid), columns, strict=True):
            yield _names(envelope.levels[winner]) | {
                "radius": entries[winner].radius,
                "certified_accuracy": entries[winner].certified_accuracy,
                "lower_bound": any(entry.lower_bound for entry in entries),
                "complete": not any(curve.missing for curve in envelope.levels),
            }


def difference_records(report: Report) -> Iterator[Record]:
    for pair in pairs(report.curves):
        baseline = _names(pair.baseline)
        names = _names(pair.curve) | {
            f"baseline_{name}": baseline[name] for name in ("run", "cell_id", "model")
        }
        for found in pair.differences(report.grids[pair.curve.norm]):
            yield names | found._asdict()


def _names(curve: Curve) -> Record:
    cell = {name: getattr(curve.cell, name) for name in _OF_CELL}
    return {"run": curve.run, **cell, "certificate": curve.certificate, "norm": curve.norm}

"""A report for programs. Nothing is rounded. New keys go last, so that columns stay in place."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from raycert.analysis.classes import by_class
from raycert.analysis.compare import comparisons, envelopes
from raycert.analysis.seeds import Estimate, Series
from raycert.errors import InputError
from raycert.report.notes import all_notes
from raycert.report.report import Report
from raycert.report.wording import printable

Record = dict[str, Any]

FORMULA_STARTS = ("=", "+", "-", "@")
CELL_FIELDS = ("cell_id", "dataset", "model", "measure", "scale", "std", "scheme", "n")


def as_csv(report: Report, chosen: Sequence[str]) -> str:
    """By default, a row for each series and radius."""
    kinds = {_RECORDS.get(name, _accuracy_records) for name in chosen} or {_accuracy_records}
    if len(kinds) > 1:
        raise InputError("CSV holds one table: give one --table, or use --format json")
    records = list(kinds.pop()(report))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(records[0])
    writer.writerows(map(_csv_field, record.values()) for record in records)
    return text.getvalue().removesuffix("\n")


def as_json(report: Report, chosen: Sequence[str]) -> str:
    whole = {
        "complete": report.complete,
        "accuracy": list(_accuracy_records(report)),
        "envelope": list(_envelope_records(report)),
        "differences": list(_difference_records(report)),
        "failures": report.failures,
        "notes": all_notes(report, intervals=True),
    }
    if "classes" in chosen:
        whole["classes"] = list(_class_records(report))
    return json.dumps(whole, indent=1)


def safe_for_spreadsheets(value: Any) -> Any:
    """A spreadsheet would run text that looks like a formula. An apostrophe keeps it text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def _csv_field(value: Any) -> Any:
    return " ".join(map(str, value)) if isinstance(value, tuple) else safe_for_spreadsheets(value)


def _accuracy_records(report: Report) -> Iterator[Record]:
    for series in report.series:
        yield from _records_of(series, report.grids[series.norm])


def _class_records(report: Report) -> Iterator[Record]:
    for series in report.series:
        names = report.class_names[series.first.run]
        for label, of_class in by_class(series):
            for record in _records_of(of_class, report.grids[series.norm]):
                yield record | {"label": label, "class_name": names.get(label)}


def _records_of(series: Series, grid: Sequence[float]) -> Iterator[Record]:
    curve, abstained, radius = series.first, series.abstained, series.average_radius
    about = _names(series) | {
        "alpha": curve.alpha,
        "bound": curve.bound,
        "examples": series.cell.examples,
        "examples_done": series.done,
    }
    summary = {
        "complete": not series.missing,
        "abstention_rate": None if abstained is None else float(abstained.mean),
        "average_radius": float(radius.mean),
        "radius_limit": curve.reach,
        **_threat(series),
        **_seeds(series),
        "average_radius_deviation": radius.deviation,
        "average_radius_lower_bound": radius.lower_bound,
        **_clean(series.clean_accuracy),
    }
    for entry, deviation in _entries(series, grid):
        yield about | entry | summary | {"certified_accuracy_deviation": deviation}


def _entries(series: Series, grid: Sequence[float]) -> list[tuple[Record, float | None]]:
    """Each with its deviation. A mean has no interval."""
    if not series.is_mean:
        return [(entry._asdict(), None) for entry in series.first.entries(grid)]
    entries = []
    for radius, estimate in zip(grid, series.accuracy(grid), strict=True):
        entry = {
            "radius": radius,
            "certified": float(estimate.mean * series.cell.examples),
            "certified_accuracy": float(estimate.mean),
            "ci_low": None,
            "ci_high": None,
            "lower_bound": estimate.lower_bound,
            "out_of_reach": estimate.out_of_reach,
        }
        entries.append((entry, estimate.deviation))
    return entries


def _envelope_records(report: Report) -> Iterator[Record]:
    """The winning level at each radius."""
    for envelope in envelopes(report.series):
        levels = envelope.levels
        grid = report.grids[levels[0].norm]
        cleans = [_clean(level.clean_accuracy) for level in levels]
        columns = zip(*(level.accuracy(grid) for level in levels), strict=True)
        for radius, winner, estimates in zip(grid, envelope.winners(grid), columns, strict=True):
            yield _names(levels[winner]) | {
                "radius": radius,
                "certified_accuracy": float(estimates[winner].mean),
                "lower_bound": any(estimate.lower_bound for estimate in estimates),
                "complete": not any(level.missing for level in levels),
                **_threat(levels[0]),
                **_seeds(levels[winner]),
                **cleans[winner],
                "certified_accuracy_deviation": estimates[winner].deviation,
            }


def _difference_records(report: Report) -> Iterator[Record]:
    for each in comparisons(report.series):
        baseline = _names(each.baseline)
        names = _names(each.series) | {
            f"baseline_{name}": baseline[name] for name in ("run", "cell_id", "model")
        }
        seeds = _seeds(each.series) | {f"baseline_{k}": v for k, v in _seeds(each.baseline).items()}
        for found in each.differences(report.grids[each.series.norm]):
            yield names | found._asdict() | _threat(each.series) | seeds


_RECORDS: dict[str, Callable[[Report], Iterator[Record]]] = {
    "envelope": _envelope_records,
    "paper-envelope": _envelope_records,
    "differences": _difference_records,
    "classes": _class_records,
}


def _names(series: Series) -> Record:
    curve = series.first
    cell = {name: getattr(curve.cell, name) for name in CELL_FIELDS}
    names = {"run": curve.run, **cell, "certificate": curve.certificate, "norm": curve.norm}
    return names | {"run": series.labels["run"], "cell_id": None} if series.is_mean else names


def _threat(series: Series) -> Record:
    cell = series.cell
    return {"levels": cell.levels, "within_bounds": series.first.within_bounds, "units": cell.units}


def _seeds(series: Series) -> Record:
    if series.is_mean:
        return {"model_seed": None, "mean_of_seeds": series.seeds}
    return {"model_seed": series.cell.model_seed, "mean_of_seeds": None}


def _clean(accuracy: Estimate) -> Record:
    """Not `clean_accuracy`, which in `cells` is the base model's."""
    return {
        "smoothed_clean_accuracy": float(accuracy.mean),
        "smoothed_clean_accuracy_deviation": accuracy.deviation,
        "smoothed_clean_accuracy_lower_bound": accuracy.lower_bound,
    }

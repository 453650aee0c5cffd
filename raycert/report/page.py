"""The report as one HTML page, which runs no script and loads nothing."""

import base64
import json
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from raycert.analysis.compare import envelopes
from raycert.analysis.derive import CellResults
from raycert.analysis.imported import LogResults
from raycert.errors import InputError
from raycert.report import accuracy_tables, figures, notes
from raycert.report.contents import Contents
from raycert.report.layout import Layout
from raycert.report.report import Report
from raycert.report.table import Row, Table
from raycert.report.wording import counted, printable, some
from raycert.sweep.unit_names import listed

MOST_UNITS = 1000
MOST_FAILURES = 200
MOST_OPEN_CELLS = 8


class _Figure(NamedTuple):
    base64: str = ""  # of an SVG file
    refusal: str = ""  # why there is none


def render(report: Report, contents: Contents, layout: Layout) -> str:
    done = sum(len(found.done) for _, found in report.sources)
    planned = sum(found.cell.examples for _, found in report.sources)
    unknown_alpha = "a value that a log does not record"
    return (
        _templates()
        .get_template("page.html")
        .render(
            report=report,
            models=list(dict.fromkeys(found.cell.model for _, found in report.sources)),
            progress=f"{done:,} of {planned:,} results are in",
            cautions=notes.cautions(report),
            alphas=sorted(
                {unknown_alpha if c.alpha is None else f"{c.alpha:g}" for c in report.curves}
            ),
            threats=list(notes.threats(report)),
            figure=partial(_figure, report, layout),
            tables=contents.tables(report),
            about_intervals=notes.about_intervals(report) if contents.has_intervals else [],
            remarks=notes.remarks(report),
            has_envelope=bool(envelopes(report.series)),
            has_votes=not all(curve.imported for curve in report.curves),
            failure_table=_failure_table(report.failures),
            open_cells=len(report.sources) <= MOST_OPEN_CELLS,
            facts_of=_facts_of,
            version=metadata.version("raycert"),
        )
    )


def for_notebook(report: Report) -> str:
    tables = accuracy_tables.short_tables(report)
    template = _templates().get_template("notebook.html")
    return template.render(tables=tables, notes=notes.short_notes(report))


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("raycert.report"),
        autoescape=True,
        finalize=_spell_out_control_characters,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(some=some, counted=counted, as_json=json.dumps)
    return templates


def _spell_out_control_characters(value: object) -> object:
    is_html_already = hasattr(value, "__html__")
    return value if is_html_already else printable(str(value))


def _figure(report: Report, layout: Layout, kind: str) -> _Figure:
    try:
        image = figures.draw(report, kind, "svg", layout)
    except InputError as error:
        return _Figure(refusal=str(error))
    return _Figure(base64.b64encode(image).decode())


def _failure_table(failures: list[dict[str, Any]]) -> Table:
    rows = []
    for failure in failures[:MOST_FAILURES]:
        example = "all" if failure["example"] is None else str(failure["example"])
        rows.append(Row([failure["cell"], example, failure["reason"]], []))
    subtitle = "They count as not certified."
    if len(rows) < len(failures):
        subtitle = f"The first {len(rows)} are shown. {subtitle}"
    title = counted(len(failures), "failure")
    return Table(title, subtitle, ["cell", "example", "reason"], [], rows)


def _facts_of(found: CellResults | LogResults) -> dict[str, Any]:
    """What the page says of a cell's provenance. It leaves out a fact that is empty."""
    return _facts_of_cell(found) if isinstance(found, CellResults) else _facts_of_log(found)


def _facts_of_cell(found: CellResults) -> dict[str, Any]:
    cell, parameter = found.cell, found.scheme.measure.parameter
    units = cell.feature_units or ()
    selection = f", n0={cell.n0:,}" if cell.n0 else ""
    quick_test = {"without noise": cell.clean_accuracy, "under noise": cell.noisy_accuracy}
    return {
        "weights SHA-256": cell.weights_sha256,
        "built tensors SHA-256": cell.state if cell.state != cell.weights_sha256 else None,
        "cell id": cell.cell_id,
        "dataset": f"{cell.dataset}, {len(found.done):,} of {counted(cell.examples, 'example')} "
        f"done, {counted(cell.dim, 'dimension')}",
        "noise": f"{cell.measure}, {parameter}={cell.scale:g}, std={cell.std:g}",
        "levels": cell.levels,
        "units": listed(units, cell.feature_names, range(min(len(units), MOST_UNITS))),
        "files": ", ".join(f"{file.name} (SHA-256 {file.sha256})" for file in cell.files),
        "sampling": f"{cell.scheme}, n={cell.n:,}{selection}, seed {cell.seed}, {cell.precision}, "
        f"{found.certify.bound} bound",
        "work": f"{found.draws:,} forward passes in {found.seconds:,.1f} worker seconds",
        "quick test of the model": ", ".join(
            f"{share:.0%} right {how}" for how, share in quick_test.items() if share is not None
        ),
    }


def _facts_of_log(found: LogResults) -> dict[str, Any]:
    log = found.cell
    return {
        "imported from": log.file,
        "file SHA-256": log.file_sha256,
        "rows": f"{len(found.done):,} of {log.examples:,}",
    }

"""The report as one HTML page, which runs no script and loads nothing."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from importlib import metadata, resources
from typing import Any

from raycert.analysis.derive import CellResults
from raycert.analysis.imported import LogResults
from raycert.analysis.results import Results
from raycert.errors import InputError
from raycert.report import contents, figures, notes
from raycert.report.compare import envelopes
from raycert.report.report import Report
from raycert.report.table import Row, Table, Value
from raycert.report.wording import cell_name, counted, printable, some

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
MOST_FAILURES = 200
MOST_OPEN_CELLS = 8

GUARANTEE = (
    "The results are about the smoothed classifier: the class that the model gives most often "
    "when random noise is added to its input. They say nothing of the model run without noise.",
    "An example is certified at a radius when the smoothed classifier gives the right label, and "
    "no change to the input that is within that radius, in that norm, can alter its answer. Radii "
    "are in the units of the dataset's inputs, before normalisation.",
    "Each certificate rests on random sampling, and is false with probability at most {alpha}.",
    "Certified accuracy is the share of all planned examples that are certified. Abstentions, "
    "failures and examples with no result count against it. An example that is not certified may "
    "still be robust.",
    "Nothing is promised for larger changes, for other kinds of change, or for inputs unlike "
    "those tested.",
)


def render(report: Report, *, intervals: bool) -> str:
    models = list(dict.fromkeys(found.cell.model for _, found in report.sources))
    css = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    parts = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<link rel="icon" href="data:,">',
        _tag("title", f"Certified robustness: {some(models, most=3)}"),
        f"<style>\n{css}</style>\n</head>\n<body>",
        _tag("h1", "Certified robustness"),
        _tag("p", f"Randomized smoothing of {some(models)}", "quiet"),
        *_status(report),
        *_guarantee(report),
        *_results(report, intervals),
        *_failures(report),
        *_provenance(report),
        _tag("footer", f"Made by raycert {metadata.version('raycert')}."),
        "</body>\n</html>\n",
    ]
    return "\n".join(parts)


def _status(report: Report) -> Iterator[str]:
    cautions = notes.cautions(report)
    done = sum(len(found.done) for _, found in report.sources)
    planned = sum(found.cell.examples for _, found in report.sources)
    yield f'<div class="status{" caution" if cautions else ""}">'
    yield (
        f"<p><strong>{'Complete' if report.complete else 'Incomplete'}.</strong> {done:,} of "
        f"{planned:,} results are in, over {counted(len(report.sources), 'cell')} (a cell is one "
        "model under one noise).</p>"
    )
    yield from (_tag("p", caution) for caution in cautions)
    yield "</div>"


def _guarantee(report: Report) -> Iterator[str]:
    alphas = {
        f"{c.alpha:g}" if c.alpha else "a value that a log does not record" for c in report.curves
    }
    yield _tag("h2", "What is guaranteed")
    yield _list(
        line.format(alpha=f"alpha, here {' or '.join(sorted(alphas))}") for line in GUARANTEE
    )


def _results(report: Report, intervals: bool) -> Iterator[str]:
    yield _tag("h2", "Certified accuracy")
    yield _figure(report, "curves", "Certified accuracy against the radius", intervals)
    for table in contents.all_tables(report, intervals=intervals):
        yield from _table(table)
    yield _tag("h3", "Reading the tables")
    explained = notes.about_intervals(report) if intervals else []
    best = "Bold marks the highest accuracy at each radius, however small its lead."
    yield _list(
        [*explained, *[best] * (len(report.curves) > len(report.grids)), *notes.remarks(report)]
    )
    if envelopes(report.curves):
        yield _tag("h2", "The best noise level at each radius")
        yield _figure(report, "envelope", "The envelope over noise levels", intervals)
    if not all(curve.imported for curve in report.curves):
        yield _tag("h2", "How sure the votes are")
        yield _figure(report, "p_lower", "The distribution of p_lower", intervals)


def _figure(report: Report, kind: str, description: str, intervals: bool) -> str:
    try:
        image = figures.draw(report, kind, "svg", intervals=intervals)
    except InputError as error:
        return _tag("p", f"No figure: {error}.", "quiet")
    source = f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"
    return f'<figure><img alt="{description}" src="{source}"></figure>'


def _table(table: Table) -> Iterator[str]:
    yield _tag("h3", table.title)
    yield _tag("p", table.subtitle, "quiet")
    yield '<div class="scroll"><table>\n<thead><tr>'
    yield from (_tag("th", name) for name in table.label_names)
    yield from (_tag("th", name, "number") for name in table.value_names)
    yield "</tr></thead>\n<tbody>"
    for labels, values in table.grouped_rows():
        cells = [*(_tag("th", label) for label in labels), *map(_value, values)]
        yield f"<tr>{''.join(cells)}</tr>"
    yield "</tbody>\n</table></div>"
    yield _tag("p", " ".join(table.notes), "quiet")


def _value(value: Value) -> str:
    text = _tag("strong", value.text) if value.best else escape(value.text)
    rest = (
        _tag(name, part) for name, part in (("sup", value.mark), ("small", value.detail)) if part
    )
    return f'<td class="number">{text}{"".join(rest)}</td>'


def _failures(report: Report) -> Iterator[str]:
    yield _tag("h2", "Failures")
    if not report.failures:
        yield _tag("p", "None is recorded.")
        return
    rows = [
        Row([f["cell"], "all" if f["example"] is None else str(f["example"]), f["reason"]], [])
        for f in report.failures[:MOST_FAILURES]
    ]
    shown = f"The first {len(rows)} are shown. " if len(rows) < len(report.failures) else ""
    title, subtitle = counted(len(report.failures), "failure"), "They count as not certified."
    yield from _table(Table(title, shown + subtitle, ["cell", "example", "reason"], [], rows))


def _provenance(report: Report) -> Iterator[str]:
    yield _tag("h2", "Provenance")
    is_open = " open" if len(report.sources) <= MOST_OPEN_CELLS else ""
    for name, results in report.named_runs.items():
        yield _tag("h3", results.store.location)
        for found in (found for run, found in report.sources if run == name):
            facts = _of_cell(found) if isinstance(found, CellResults) else _of_log(found)
            summary = _tag("summary", cell_name(found.cell))
            yield f"<details{is_open}>{summary}{_facts(facts)}</details>"
        yield from _attempts(results)


def _of_cell(found: CellResults) -> dict[str, Any]:
    cell, parameter = found.cell, found.scheme.measure.parameter
    selection = f", n0={cell.n0:,}" if cell.n0 else ""
    tried = {"without noise": cell.clean_accuracy, "under noise": cell.noisy_accuracy}
    return {
        "weights SHA-256": cell.weights_sha256,
        "built tensors SHA-256": cell.state if cell.state != cell.weights_sha256 else None,
        "cell id": cell.cell_id,
        "dataset": f"{cell.dataset}, {len(found.done):,} of {counted(cell.examples, 'example')} "
        f"done, {counted(cell.dim, 'dimension')}",
        "noise": f"{cell.measure}, {parameter}={cell.scale:g}, std={cell.std:g}",
        "sampling": f"{cell.scheme}, n={cell.n:,}{selection}, seed {cell.seed}, {cell.precision}, "
        f"{found.certify.bound} bound",
        "work": f"{found.draws:,} forward passes in {found.seconds:,.1f} worker seconds",
        "quick test of the model": ", ".join(
            f"{share:.0%} right {how}" for how, share in tried.items() if share is not None
        ),
    }


def _of_log(found: LogResults) -> dict[str, Any]:
    log = found.cell
    return {
        "imported from": log.file,
        "file SHA-256": log.file_sha256,
        "rows": f"{len(found.done):,} of {log.examples:,}",
    }


def _attempts(results: Results) -> Iterator[str]:
    for attempt in results.store.attempts():
        versions = ", ".join(map(" ".join, attempt["versions"].items()))
        facts = {
            "finished": attempt["finished"],
            "forward passes": f"{attempt['draws']:,}",
            "devices": ", ".join(attempt["devices"]),
            "versions": versions,
        }
        summary = _tag("summary", f"Submit of {attempt['started']}: {attempt['outcome']}")
        sweep = escape(json.dumps(attempt["sweep"], indent=2))
        yield f"<details>{summary}{_facts(facts)}<pre>{sweep}</pre></details>"


def _facts(facts: Mapping[str, Any]) -> str:
    known = (_tag("dt", name) + _tag("dd", value) for name, value in facts.items() if value)
    return f"<dl>{''.join(known)}</dl>"


def _list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(_tag('li', item) for item in items)}</ul>"


def _tag(name: str, text: str, style: str = "") -> str:
    """An element that holds only text."""
    attribute = f' class="{style}"' if style else ""
    return f"<{name}{attribute}>{escape(printable(text))}</{name}>"

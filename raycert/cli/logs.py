"""`raycert import` and `raycert export`: the field's TSV log, in and out."""

import sys
from pathlib import Path
from typing import Any

import click

from raycert.analysis.results import Results, read_results
from raycert.cli.options import cell_options, number, selection_of
from raycert.cli.show import show_results, warn
from raycert.errors import InputError
from raycert.logs import MOST_EXAMPLES, SUFFIXES, LogToImport, file_names, import_logs, log_of
from raycert.maths.norms import norm_name, parse_norm
from raycert.newfile import write_whole
from raycert.report import notes
from raycert.report.questions import QuestionFlags
from raycert.report.report import Report
from raycert.report.wording import printable, some


@click.command("import")
@click.argument(
    "logs", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--output", required=True, metavar="RUN", help="The run to create or add to.")
@click.option("--model", multiple=True, metavar="NAME", help="Once, or once for each log.")
@click.option(
    "--sigma", multiple=True, type=number, metavar="X", help="Once, or once for each log."
)
@click.option("--dataset", metavar="NAME", help="The dataset's name, for the tables.")
@click.option(
    "--examples",
    type=click.IntRange(1, MOST_EXAMPLES),
    metavar="N",
    help="How many were planned. A log with fewer rows is marked incomplete.",
)
@click.option("--norm", metavar="N", help="Of the logged radii. By default, l2.")
@click.option("--alpha", type=number, metavar="A", help="With which the logs were made.")
@click.option("--column", metavar="NAME", help="Which has the radii. By default, radius.")
def import_(
    logs: tuple[Path, ...],
    output: str,
    model: tuple[str, ...],
    sigma: tuple[float, ...],
    norm: str | None,
    dataset: str | None,
    examples: int | None,
    alpha: float | None,
    column: str | None,
) -> None:
    """Make a run out of logs with the columns idx, label, predict and radius.

    A log that raycert exported needs no flags. For another, the model and the Gaussian sigma
    default to what a name like resnet_sigma_0.25.tsv or noise_0.25 says.
    """
    if any(value <= 0 for value in sigma):
        raise InputError("--sigma must be above 0")
    if alpha is not None and not 0 < alpha < 0.5:
        raise InputError("--alpha must be above 0 and under 0.5: 0.001 is usual")
    norm = None if norm is None else norm_name(parse_norm(norm))
    models = _one_each(model, len(logs), "--model")
    sigmas = _one_each(sigma, len(logs), "--sigma")
    described = [
        LogToImport(path, norm, its_model, its_sigma, dataset, examples, alpha, column)
        for path, its_model, its_sigma in zip(logs, models, sigmas, strict=True)
    ]
    show_results(import_logs(described, output, warn))


@click.command()
@click.argument("run")
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="A folder for one log per cell, or a file such as log.tsv. By default, stdout.",
)
@click.option("--certificate", metavar="C", help="By default neyman_pearson, as in the field.")
@click.option("--norm", metavar="N", help="By default l2, as in the field.")
@cell_options
def export(
    run: str, output: Path | None, certificate: str | None, norm: str | None, **flags: Any
) -> None:
    """Write a cell's certificates as the field's TSV log, with radii rounded down."""
    output = None if output == Path("-") else output
    results = _with_one_question(read_results(run), certificate, norm)
    report = Report([results], selection_of(flags))
    cells = [found.cell for _, found in report.sources]
    to_folder = output is not None and output.suffix.lower() not in SUFFIXES
    if len(cells) != 1 and not to_folder:
        raise InputError(
            "a log holds one cell: give a folder as --output, or use --model, --measure or --scale "
            f"to choose among: {some([cell.title for cell in cells], most=20)}"
        )
    (chosen_norm,) = results.manifest.certify.radii
    within_bounds = any(curve.within_bounds for curve in report.curves)
    names = file_names(cells, f"{chosen_norm}_within_bounds" if within_bounds else chosen_norm)
    for (_, found), name in zip(report.sources, names, strict=True):
        text = log_of(results, found)
        if output is None:
            click.echo(text, nl=False)
            continue
        path = output / name if to_folder else output
        write_whole(path, text.encode())
        click.echo(printable(str(path)))
    _warn_of_what_scripts_miss(report)
    if not report.complete:
        sys.exit(1)


def _one_each(values: tuple[Any, ...], count: int, flag: str) -> tuple[Any, ...]:
    if len(values) == count:
        return values
    if len(values) > 1:
        raise InputError(f"give {flag} once, or once for each of the {count} logs")
    return (values[0] if values else None,) * count


def _with_one_question(results: Results, certificate: str | None, norm: str | None) -> Results:
    held = results.manifest.certify
    has_votes = not results.manifest.logs
    if has_votes and not certificate:
        certificate = _preferred("neyman_pearson", held.certificates)
    norm = norm or _preferred("l2", tuple(held.radii))
    certificates = (certificate,) if certificate else ()
    if any("," in typed for typed in (norm, *certificates)):
        raise InputError("a log holds one certificate in one norm: name one of each")
    # A log has each example's own radius, so any grid of radii will do.
    asked = QuestionFlags(certificate=certificates, norm=(norm,), radii=("0",))
    return asked.put_to([results])[0]


def _preferred(name: str, held: tuple[str, ...]) -> str:
    return name if name in held else held[0]


def _warn_of_what_scripts_miss(report: Report) -> None:
    for certificate, norm in dict.fromkeys(
        (c.labels["certificate"], c.norm) for c in report.curves
    ):
        warn(f"The radii are {norm} radii, by the certificate {certificate}.")
    if any(curve.stopped_early for curve in report.curves):
        warn("Adaptive sampling makes them lower bounds, and -1 means only 'not certified'.")
    for note in notes.cautions(report):
        warn(note)
    incomplete = [curve for curve in report.curves if curve.missing]
    if any(curve.imported for curve in incomplete):
        warn("The log has only the rows that were imported: divide by raycert_examples.")
    elif incomplete:
        warn("Planned examples with no result are written as abstentions, with raycert_done 0.")

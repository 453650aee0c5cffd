"""`raycert predict`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from raycert.analysis.results import read_results
from raycert.cli.options import cell_options, number, selection_of
from raycert.cli.show import warn
from raycert.cli.sweep_options import moved_sweep, moved_sweep_option, set_option
from raycert.data.preparing import Inputs
from raycert.data.unlabelled import batches_in
from raycert.errors import InputError
from raycert.maths.norms import norm_name, parse_norm
from raycert.report.notes import about_grids
from raycert.report.records import safe_for_spreadsheets
from raycert.report.units import about_units
from raycert.report.wording import printable, rounded_down

if TYPE_CHECKING:
    from raycert.serving import Smoothed

DRAWS_TO_PREDICT, DRAWS_TO_CERTIFY = 1_000, 100_000


@click.command()
@click.argument("run")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "--n",
    type=number,
    metavar="N",
    help="The most draws for one input.  [default: 1,000, or 100,000 with --radius]",
)
@click.option("--radius", type=number, metavar="R", help="Also certify each input at this radius.")
@click.option("--norm", metavar="N", help="Of --radius. By default, the run's first.")
@moved_sweep_option
@set_option
@cell_options
def predict(
    run: str,
    inputs: tuple[str, ...],
    n: Any,
    radius: float | None,
    norm: str | None,
    file: str | None,
    settings: tuple[str, ...],
    **flags: Any,
) -> None:
    """Label images, arrays or tables with the smoothed classifier that RUN certified.

    An INPUT is an image, a folder of images, or an .npy, .npz, .parquet or .csv file. If the run
    was of a table, its features are found by name. Prints a tab-separated row for each input. The
    class -1 is an abstention.

    Unlike the commands that only read a run, this one EXECUTES THE CODE that the run's sweep names
    for its models and data. Use only runs that you trust, or give your own --sweep.
    """
    if norm and radius is None:
        raise InputError("--norm is the norm of --radius: give a radius too")
    results = read_results(run)
    norm = norm_name(parse_norm(norm or next(iter(results.manifest.certify.radii))))

    from raycert.serving.loading import load_chosen  # imports torch

    smoothed, preparer = load_chosen(
        results, selection_of(flags), moved_sweep(file, settings), None
    )
    if radius is not None:
        chosen = list(filter(selection_of(flags).keeps, results.manifest.current))
        for note in (*about_grids(chosen), *about_units(chosen, {norm: [radius]})):
            warn(printable(note))
    names = results.manifest.class_names
    header = ["input", "class", *["name"] * bool(names)]
    if radius is not None:
        header += [f"{norm}_radius", "certified"]
    for location in inputs:
        for titles, batch in batches_in(location, preparer):
            answers = list(_answers(smoothed, batch, n, radius, norm))
            if header:  # only now, so that a mistake in the first input prints no empty table
                click.echo("\t".join(header))
                header = []
            for title, (label, *certificate) in zip(titles, answers, strict=True):
                name = [names.get(label, "abstained" if label < 0 else "")] if names else []
                row = [title, label, *name, *certificate]
                click.echo("\t".join(str(safe_for_spreadsheets(cell)) for cell in row))


def _answers(
    smoothed: "Smoothed", batch: Inputs, n: Any, radius: float | None, norm: str
) -> Iterator[tuple[Any, ...]]:
    if radius is None:
        labels = smoothed.predict(batch, DRAWS_TO_PREDICT if n is None else n, stop_early=True)
        yield from zip(labels.tolist())
        return
    found = smoothed.certify(batch, DRAWS_TO_CERTIFY if n is None else n, radius=radius, norm=norm)
    for row in found.to_pylist():
        label = -1 if row["prediction"] is None else row["prediction"]
        yield label, rounded_down(row["radius"], 4), "yes" if row["radius"] > radius else "no"

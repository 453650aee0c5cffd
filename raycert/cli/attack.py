"""`raycert attack`."""

import math
from collections.abc import Collection, Sequence

import click

from raycert.analysis.results import read_results
from raycert.attack import findings
from raycert.attack.targets import targets
from raycert.cli.show import terminal_width
from raycert.cli.sweep_options import moved_sweep, moved_sweep_option, set_option
from raycert.cli.verdict import VerdictCommand
from raycert.driver.rebuilding import sweep_of
from raycert.errors import InputError
from raycert.maths.norms import norm_name, parse_norm
from raycert.progress import Ticker
from raycert.report import terminal
from raycert.store.manifest import CellRecord, Manifest
from raycert.sweep.fields import suggest

MOST_RADII = 24


@click.command(cls=VerdictCommand, context_settings={"show_default": True})
@click.argument("run")
@moved_sweep_option
@set_option
@click.option("--examples", type=click.IntRange(1), default=50, help="How many, chosen at random.")
@click.option("--steps", type=click.IntRange(1), default=10, help="Gradient steps in one ascent.")
@click.option("--norm", "norms", metavar="NORM", multiple=True, help="Only in this norm.")
@click.option("--model", "models", metavar="NAME", multiple=True, help="Only this model.")
@click.option("--measure", "measures", metavar="NAME", multiple=True, help="Only this measure.")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="For examples and noise."
)
def attack(
    run: str,
    file: str | None,
    settings: tuple[str, ...],
    examples: int,
    steps: int,
    norms: Sequence[str],
    models: Sequence[str],
    measures: Sequence[str],
    seed: int,
) -> int:
    """Try to break the certificates of RUN.

    Shows the accuracy under attack beside the certified accuracy, and exits with 1 if more
    certificates break than alpha explains. It uses this machine, and a GPU if there is one.

    Unlike the commands that only read a run, this one EXECUTES THE CODE that the run's sweep names
    for its models and data. Attack only runs that you trust, or give your own --sweep.
    """
    results = read_results(run)
    sweep, alpha = sweep_of(results, moved_sweep(file, settings)), results.manifest.certify.alpha
    grids = _grids(results.manifest, norms)
    chosen = targets(results, sweep, _cells(results.manifest, models, measures), examples, seed)
    if not any(grids.keys() & claims for target in chosen for claims in target.claims.values()):
        click.echo("Note: none of these examples has a certificate to attack.", err=True)

    from raycert.attack.audit import Audit  # imports torch
    from raycert.sampling.torch_state import chosen_device

    device = chosen_device(sweep.resources.gpus_per_worker)
    within_bounds = results.manifest.certify.within_bounds
    audit = Audit(grids, alpha, steps, seed, device, within_bounds)
    found = [audit.run(target, Ticker()) for target in chosen]
    tables = [findings.table(found, norm, grid, within_bounds) for norm, grid in grids.items()]
    said = [*findings.threats(found, grids, within_bounds), *findings.verdict(found, alpha)]
    click.echo(terminal.render(tables, said, terminal_width()))
    return 1 if findings.refuted(found, alpha) else 0


def _grids(manifest: Manifest, norms: Sequence[str]) -> dict[str, Sequence[float]]:
    radii = manifest.certify.radii
    names = _among("norm", [norm_name(parse_norm(norm)) for norm in norms], radii)
    return {name: radii[name][:: math.ceil(len(radii[name]) / MOST_RADII)] for name in names}


def _cells(manifest: Manifest, models: Sequence[str], measures: Sequence[str]) -> list[CellRecord]:
    cells = manifest.current
    models = _among("model", models, [cell.model for cell in cells])
    cells = [cell for cell in cells if cell.model in models]
    measures = _among("measure", [name.lower() for name in measures], [c.measure for c in cells])
    return [cell for cell in cells if cell.measure in measures]


def _among(kind: str, asked: Sequence[str], present: Collection[str]) -> list[str]:
    names = list(dict.fromkeys(present))
    for name in asked:
        if name not in names:
            raise InputError(f"the run has no {kind} '{name}' to attack: {suggest(name, names)}")
    return list(asked) or names

"""`raycert plan`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import click

from raycert.cli.show import terminal_width
from raycert.cli.sweep_options import output_option, set_option
from raycert.driver import advice, calibration, held_out, precisions
from raycert.driver.forecast import Forecast, forecast, probe
from raycert.driver.planning import Plan, make_plan
from raycert.progress import duration
from raycert.report import terminal
from raycert.report.table import Row, Table, Value
from raycert.report.wording import counted, rounded_down
from raycert.store.store import Store
from raycert.sweep.reader import read_sweep
from raycert.sweep.settings import SweepFile
from raycert.sweep.unit_names import units_name
from raycert.work import PrecisionTried, Preflight


@click.command()
@click.argument("sweep")
@set_option
@output_option
@click.option(
    "--probe",
    "probing",
    is_flag=True,
    help="Also run each cell on a few inputs here: its accuracy, warnings and expected time, and "
    "each precision's rate.",
)
def plan(sweep: str, settings: tuple[str, ...], output: str | None, probing: bool) -> None:
    """Check SWEEP, and show its cells, the work left and the radii within reach."""
    chosen = make_plan(read_sweep(SweepFile(sweep, settings, output)), download=probing)
    store = Store(chosen.sweep.output)
    planned = calibration.as_stored(chosen, store)
    ahead = forecast(planned)
    tables = [_work(planned, ahead), _reach(planned)]
    notes = [*advice.out_of_reach(planned), *advice.better_ways(planned)]
    notes += [*advice.exact_noise(planned), *held_out.left_out_note(chosen, planned)]
    notes += calibration.outlook(planned, store)
    notes += [f"Warning: {warning}" for warning in planned.warnings]
    ahead, trials = _probed(planned, ahead) if probing else (ahead, [])
    if passed := [(a, t) for a, t in zip(ahead, trials, strict=False) if isinstance(t, Preflight)]:
        tables += [_preflights(passed), *_precisions(planned, passed)]
    notes += _findings(ahead, trials)
    click.echo(terminal.render(tables, notes, terminal_width()))
    if len(passed) < len(trials):
        sys.exit(2)


def _probed(planned: Plan, ahead: list[Forecast]) -> tuple[list[Forecast], list[Preflight | str]]:
    with precisions.workers_here(planned) as workers:
        cells = [precisions.ready(each.cell, planned, workers) for each in ahead]
    pairs = list(zip(ahead, cells, strict=True))
    ahead = [each if isinstance(cell, str) else replace(each, cell=cell) for each, cell in pairs]
    answers = iter(probe(planned, [each for each in ahead if not each.cell.awaits_calibration]))
    return ahead, [cell if isinstance(cell, str) else next(answers) for cell in cells]


def _work(planned: Plan, ahead: list[Forecast]) -> Table:
    first = planned.cells[0]
    most_draws = max(scheme.n for scheme in planned.schemes.values())
    schemes = dict.fromkeys(scheme.name for scheme in planned.schemes.values())
    n = "n =" if all(cell.scheme.n == most_draws for cell in planned.cells) else "n up to"
    about = "about " if any(cell.scheme.stops_early for cell in planned.cells) else ""
    notes = [f"{counted(sum(a.draws for a in ahead), 'draw')} left: one forward pass each."]
    if about:
        notes = [f"The draws left are a rough guess. No example takes more than {most_draws:,}."]
    if any(cell.is_opaque for cell in planned.cells) and any(a.done for a in ahead):
        notes.append("A builder that brings its own weights is assumed to bring the same again.")
    return Table(
        f"{counted(len(ahead), 'cell')} x {counted(len(planned.examples), 'example')}",
        f"{first.dataset.title}, shape {'x'.join(map(str, first.shape))}, {' and '.join(schemes)} "
        f"sampling, {n} {most_draws:,}, into {planned.sweep.output}",
        ["model", "noise"],
        ["std", "examples done", "draws left"],
        [
            _row(a, f"{a.cell.std:.4g}", f"{a.done:,}", f"{about}{a.draws:,}" if a.draws else "0")
            for a in ahead
        ],
        notes,
    )


def _reach(planned: Plan) -> Table:
    certify = planned.sweep.certify
    rows = []
    for noise_name, scheme in planned.schemes.items():
        for name, asked in groupby(scheme.questions(certify), lambda each: each.certificate):
            radii = [rounded_down(scheme.reach(question, certify)) for question in asked]
            rows.append(Row([noise_name, name], list(map(Value, radii))))
    norms = list(certify.radii)
    subtitle = "if every vote agrees"
    if not all(scheme.is_certain for scheme in planned.schemes.values()):
        subtitle += f", at alpha = {certify.alpha:g}"
    if certify.within_bounds:
        subtitle += ", for an attacker within the data's bounds"
    if units := planned.cells[0].measure.units:
        subtitle += f", in units {units_name(units, planned.cells[0].feature_names)}"
    return Table("Largest certifiable radius", subtitle, ["noise", "certificate"], norms, rows)


def _preflights(passed: list[tuple[Forecast, Preflight]]) -> Table:
    seconds = [ahead.draws / found.draws_per_second for ahead, found in passed]
    rows = [
        _row(
            ahead,
            f"{found.clean_accuracy:.1%}",
            f"{found.noisy_accuracy:.1%}",
            _rate(found.draws_per_second),
            duration(time),
        )
        for (ahead, found), time in zip(passed, seconds, strict=True)
    ]
    _, first = passed[0]
    return Table(
        "Preflight",
        f"accuracy on {counted(first.examples, 'example')}, speed on {first.device}",
        ["model", "noise"],
        ["clean", "noisy", "passes/s", "time"],
        rows,
        [f"Expected time: {duration(sum(seconds))} on one worker like this one."],
    )


def _precisions(planned: Plan, passed: list[tuple[Forecast, Preflight]]) -> Iterator[Table]:
    firsts = {ahead.cell.name: ahead for ahead, _ in reversed(passed)}
    device = passed[0][1].device
    rows, notes = [], []
    with precisions.workers_here(planned) as workers:
        for name in filter(firsts.__contains__, planned.sweep.models):
            found = precisions.compared(firsts[name], planned, workers, on_cpu=device == "cpu")
            for precision, tried in found.items():
                if isinstance(tried, str):
                    notes.append(f"{name} was not tried in {precision}: {tried}")
                else:
                    rows.append(Row([name, precision], list(map(Value, _figures(tried)))))
    if rows:
        subtitle = f"each model under its first noise, on {device}"
        columns = ["passes/s", "votes unlike float32's"]
        yield Table("Precisions", subtitle, ["model", "precision"], columns, rows, notes)


def _figures(tried: PrecisionTried) -> list[str]:
    share = f"{tried.differing / tried.draws:.2%} of {tried.draws:,}" if tried.draws else ""
    return [_rate(tried.draws_per_second), share]


def _rate(per_second: float) -> str:
    return f"{per_second:,.0f}" if per_second >= 10 else f"{per_second:.2g}"


def _findings(ahead: list[Forecast], trials: list[Preflight | str]) -> Iterator[str]:
    for cell, trial in zip((a.cell for a in ahead), trials, strict=False):
        if isinstance(trial, str):
            yield f"Refused: {cell.title}: {trial}"
            continue
        yield from (f"Warning: {cell.title}: {warning}" for warning in trial.warnings)
        yield from (f"{cell.title}: {note}" for note in trial.notes)
        if trial.disagreement is not None:
            votes = f"{trial.disagreement:.2%} of {cell.model.precision} votes"
            yield f"{cell.title}: {votes} differ from float32."


def _row(ahead: Forecast, *values: str) -> Row:
    return Row([ahead.cell.name, ahead.cell.noise_name], list(map(Value, values)))

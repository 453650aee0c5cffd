"""`raycert demo`."""

import shlex
from pathlib import Path

import click

from raycert.api import submit_here
from raycert.cli.submit import conclude
from raycert.demo import write_demo
from raycert.report.wording import printable
from raycert.sweep.fields import expanded
from raycert.sweep.reader import read_sweep


@click.command()
@click.argument("folder", metavar="[DIR]", default="raycert-demo", type=click.Path(path_type=Path))
@click.option("--inline", is_flag=True, help="Run in this process, without Ray.")
def demo(folder: Path, inline: bool) -> None:
    """Write a small real sweep into DIR, run it and show the result.

    DIR is raycert-demo by default. Files that are already there stay as they are, so the same
    command again resumes the run, or follows your edits.
    """
    folder = expanded(folder)
    changed = write_demo(folder)
    sweep = folder / "sweep.yaml"
    edits = f", with your {' and '.join(changed)}" if changed else ""
    click.echo(printable(f"Certifying a small CNN on Fashion-MNIST: {sweep}{edits}"), err=True)
    conclude(submit_here(str(sweep), inline, None))
    click.echo(_next_steps(sweep))


def _next_steps(sweep: Path) -> str:
    output = read_sweep(sweep).output
    run = _argument(output.removeprefix(f"{Path.cwd()}/"))
    steps = {
        "Draw it": f"report {run} --html report.html",
        "Sign it off": f"check {run} --norm l1 --radius 0.2 --min-accuracy 0.5",
        "Try to break it": f"attack {run} --examples 20",
        "Edit the sweep, and pay only for what is new": f"submit {_argument(str(sweep))}",
    }
    return "".join(f"\n{why}:\n  raycert {step}" for why, step in steps.items())


def _argument(path: str) -> str:
    return shlex.quote(printable(f"./{path}" if path.startswith("-") else path))

"""The flags that the commands which read a run have in common."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from raycert.maths.measures import MEASURES
from raycert.report.questions import QuestionFlags
from raycert.report.report import Selection
from raycert.sweep.fields import exact

Command = TypeVar("Command", bound=Callable[..., Any])


def number(typed: str) -> float:
    """A flag's value, written as in a sweep file: 0.25, 1e5 or 2/255."""
    try:
        return float(exact(typed))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def share(typed: str) -> float:
    """0.4, or 40%."""
    value = number(typed[:-1] + "/100" if typed.endswith("%") else typed)
    if not 0 <= value <= 1:
        raise click.BadParameter(f"{typed} is not between 0 and 1: write it like 0.4 or 40%")
    return value


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


cell_options = _together(
    click.option("--model", multiple=True, metavar="NAME", help="Only this model (repeatable)."),
    click.option(
        "--measure",
        multiple=True,
        type=click.Choice(list(MEASURES), case_sensitive=False),
        metavar="NAME",
        help="Only this noise, such as gaussian (repeatable).",
    ),
    click.option(
        "--scale", multiple=True, type=number, metavar="X", help="Only this sigma, r or b."
    ),
    click.option("--std", multiple=True, type=number, metavar="X", help="Only this noise std."),
    click.option(
        "--levels",
        multiple=True,
        type=click.IntRange(0),
        metavar="Q",
        help="Only noise with these levels. 0 stands for none.",
    ),
)
bound_options = _together(
    click.option("--alpha", metavar="A", help="The chance of a false certificate, per input."),
    click.option(
        "--certificate",
        multiple=True,
        metavar="C",
        help="tv, neyman_pearson, kl, renyi, hockey_stick, or best: the largest of the sweep's "
        "(repeatable).",
    ),
    click.option(
        "--within-bounds/--no-within-bounds",
        default=None,
        help="Whether the attacker must stay within the data's bounds, which raises l1 radii.",
    ),
)
radius_options = _together(
    click.option("--norm", multiple=True, metavar="N", help="l1, l2, linf or l<q> (repeatable)."),
    click.option(
        "--radii",
        multiple=True,
        metavar="R,R",
        help="Rising radii, or FROM:TO:STEP. Give it once, or once for each --norm. By default "
        "the run's or, for a new norm, some that are within reach.",
    ),
)


def selection_of(flags: dict[str, Any]) -> Selection:
    return Selection(
        flags["model"], flags["measure"], flags["scale"], flags["std"], flags["levels"]
    )


def questions_of(flags: dict[str, Any]) -> QuestionFlags:
    return QuestionFlags(
        flags["alpha"], flags["certificate"], flags["norm"], flags["radii"], flags["within_bounds"]
    )

"""Commands whose exit code is a verdict, so that no mishap may end in one."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from raycert.errors import RaycertError

NO_VERDICT = 2


class VerdictCommand(click.Command):
    """A command whose function RETURNS its exit code. Whatever it raises exits with 2.

    That includes `sys.exit`, since a model's code may call it with any number.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with no_verdict_on_mishap(click.exceptions.Exit):  # which is how --help ends
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with no_verdict_on_mishap():
            exit_code = int(super().invoke(ctx))
            sys.stdout.flush()
        sys.exit(exit_code)


@contextmanager
def no_verdict_on_mishap(*expected: type[BaseException]) -> Iterator[None]:
    """Turn every exception into a message and exit code 2. Ctrl-C keeps its own code."""
    left_alone: tuple[type[BaseException], ...] = (KeyboardInterrupt, click.UsageError, *expected)
    try:
        yield
    except left_alone:
        raise
    except BaseException as error:
        _leave(error)


def _leave(error: BaseException) -> NoReturn:
    with suppress(MemoryError):
        click.echo(_explanation(error), err=True)
    sys.exit(NO_VERDICT)


def _explanation(error: BaseException) -> str:
    if isinstance(error, RaycertError | OSError | click.ClickException):
        return f"Error: {error}"
    if isinstance(error, MemoryError):
        return "Error: memory ran out before there was a verdict: give the command more"
    if isinstance(error, SystemExit):
        return f"Error: the code being run called sys.exit({error.code!r}), so there is no verdict"
    if isinstance(error, click.Abort):
        return "Error: aborted before there was a verdict"
    return f"{''.join(traceback.format_exception(error))}Error: there is no verdict: see above"

"""Commands whose exit code is a verdict, so that no mishap may end in one."""

import ctypes
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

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
        with suppress(MemoryError):
            click.echo(_explanation(error), err=True)
        sys.exit(NO_VERDICT)


@contextmanager
def no_verdict_on_native_exit() -> Iterator[None]:
    """Exit with 2 if a C library ends the process, as OpenBLAS does with 1 when it lacks memory.

    It leaves handlers behind, so it is for a process that ends with the command.
    """
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "on_exit"):  # only glibc has it
        yield
        return
    at_exit, exit_now = libc["__cxa_atexit"], libc["_exit"]
    at_exit(exit_now, ctypes.c_void_p(NO_VERDICT), None)
    try:
        yield
    finally:
        # A handler cannot be taken back, but later ones run first. These two flush C's streams,
        # and then leave with the code that Python asks for.
        libc.on_exit(exit_now, None)
        at_exit(libc.fflush, None, None)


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

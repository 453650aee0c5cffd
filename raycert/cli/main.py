"""The `raycert` command."""

import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import click

from raycert.cli.verdict import no_verdict_on_mishap, no_verdict_on_native_exit
from raycert.console import guarded_stderr, guarded_stdout
from raycert.errors import InputError, Interrupted, RaycertError

# Each command's module is imported on use, so that reading a run loads neither torch nor Ray.
COMMANDS = {
    "demo": "demo:demo",
    "plan": "plan:plan",
    "submit": "submit:submit",
    "status": "status:status",
    "certify": "certify:certify",
    "report": "report:report",
    "check": "check:check",
    "diff": "diff:diff",
    "verify": "verify:verify",
    "predict": "predict:predict",
    "import": "logs:import_",
    "export": "logs:export",
    "attack": "attack:attack",
    "train": "train:train",
    "schema": "schema:schema",
}
# Each is a `VerdictCommand`. They are named here too, because importing one can fail.
VERDICTS = ("check", "attack", "verify")


class Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The process's entry point. Running a command inside another program goes by `main`."""
        gives_verdict = len(sys.argv) > 1 and sys.argv[1] in VERDICTS
        with no_verdict_on_native_exit() if gives_verdict else nullcontext():
            return super().__call__(*args, **kwargs)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with guarded_stderr(), guarded_stdout():
            return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name].split(":")
        with no_verdict_on_mishap() if cmd_name in VERDICTS else nullcontext():
            command: click.Command = getattr(import_module(f"raycert.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as stop:
            click.echo(str(stop) or "Interrupted.", err=True)
            sys.exit(128 + stop.signal if isinstance(stop, Interrupted) else 130)
        except MemoryError:
            click.echo("Error: memory ran out: give the command more, and repeat it", err=True)
            sys.exit(1)
        except (RaycertError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="raycert")
def main() -> None:
    """Certify the adversarial robustness of classifiers by randomized smoothing."""

"""`raycert certify`: put other questions to the stored votes."""

from contextlib import ExitStack
from typing import Any, NoReturn

import click

from raycert.analysis.results import Results, read_results
from raycert.cli.options import bound_options, questions_of, radius_options
from raycert.cli.show import show_results
from raycert.report.questions import Questions


@click.command()
@click.argument("run")
@bound_options
@radius_options
def certify(run: str, **flags: Any) -> None:
    """Derive certificates again from the stored votes, without sampling.

    Rewrites RUN's `certificates` and `accuracy` tables. A flag that is not given keeps the run's
    setting.
    """
    questions = questions_of(flags)
    results = _asked(run, questions)
    with ExitStack() as stack:
        try:
            stack.enter_context(results.store.folder.lock(_give_up))
            results = _asked(run, questions)  # a submit may have ended since the first reading
            results.store.write_manifest(results.manifest)
        except OSError as error:
            show_results(results)
            click.echo(f"\nOnly shown: the run's tables are unchanged ({error}).", err=True)
            return
        results.publish()
    show_results(results)


def _asked(run: str, questions: Questions) -> Results:
    return questions.put_to([read_results(run)])[0]


def _give_up() -> NoReturn:
    raise BlockingIOError("a submit is writing to it")

"""`raycert certify`: put other questions to the stored votes."""

import errno
from typing import Any, NoReturn

import click

from raycert.analysis.results import Results, read_results
from raycert.cli.options import bound_options, questions_of, radius_options
from raycert.cli.show import show_results
from raycert.errors import RaycertError
from raycert.report.questions import QuestionFlags
from raycert.store.store import Store

# A run that is busy or read-only is only shown. These errors mean a full or failing disk instead.
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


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
    (results,) = questions.put_to([read_results(run)])
    try:
        results = _rewritten(results.store, questions)
    except OSError as error:
        if error.errno in DISK_FAULTS:
            raise RaycertError(
                f"cannot write the tables ({error}), so the run is unchanged: make room, or use "
                "'raycert report', which writes nothing"
            ) from error
        show_results(results)
        click.echo(f"\nOnly shown: the run's tables are unchanged ({error}).", err=True)
        return
    show_results(results)


def _rewritten(store: Store, questions: QuestionFlags) -> Results:
    with store.folder.lock(_refuse_to_wait), store.folder.all_or_none():
        manifest = store.manifest()  # a submit may have ended since the first reading
        if manifest is None:
            raise FileNotFoundError("the run was deleted")
        (results,) = questions.put_to([Results(store, manifest)])
        results.publish()
        store.write_manifest(results.manifest)
    return results


def _refuse_to_wait() -> NoReturn:
    raise BlockingIOError("a submit is writing to it")

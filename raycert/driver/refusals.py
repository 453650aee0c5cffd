"""Leaving word in a run that a submit to it was refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from raycert.errors import RaycertError
from raycert.store.pending import Announcement
from raycert.store.store import Store
from raycert.sweep.output import output_of
from raycert.sweep.reader import AnySweep

Tell = Callable[[str], None]


@contextmanager
def announced(store: Store, tell: Tell) -> Iterator[Announcement]:
    """For the driver: the submit is pending from now on, until it takes the run over."""
    announcement = Announcement(store)
    announcement.write()
    try:
        yield announcement
    except Exception as error:
        if not announcement.has_taken_over:
            with _warning_on_failure(tell):
                announcement.write(refusal=str(error))
        raise


@contextmanager
def recording_refusal(sweep: AnySweep, tell: Tell) -> Iterator[None]:
    """For what comes before a driver: reading the sweep, and sending it as a job."""
    try:
        yield
    except Exception as error:
        if output := output_of(sweep):
            announce(output, tell, refusal=str(error))
        raise


def announce(output: str, tell: Tell, refusal: str | None = None) -> None:
    with _warning_on_failure(tell):
        Announcement(Store(output)).write(refusal)


@contextmanager
def _warning_on_failure(tell: Tell) -> Iterator[None]:
    """A refusal is itself the error to report, and a job may reach storage that we cannot."""
    try:
        yield
    except (RaycertError, OSError) as error:
        tell(
            f"Warning: this submit could not be recorded in the run ({error}), so 'raycert check' "
            "may still speak of the former submit."
        )

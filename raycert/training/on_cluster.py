"""Training each missing checkpoint as a Ray task."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from raycert.cluster.connect import joined
from raycert.data import open_dataset
from raycert.errors import InputError
from raycert.newfile import make_folder, staged
from raycert.progress import Ticker
from raycert.sampling.torch_state import chosen_device
from raycert.sweep.sweep import Sweep
from raycert.training import checkpoints
from raycert.training.wanted import Wanted


def train(sweep: Sweep) -> Iterator[Path]:
    """As `checkpoints.train`, on the cluster that this node belongs to."""
    tell = Ticker().tell
    wanted = checkpoints.missing_from(sweep, open_dataset(sweep.dataset, download=True), tell)
    if not wanted:
        return
    from raycert.cluster.tasks import run_tasks  # imports Ray

    with joined(tell), ExitStack() as stack:
        markers = {}
        for folder in {one.path.parent for one in wanted}:
            make_folder(folder)
            markers[folder] = stack.enter_context(staged(folder, b""))
        tasks = {
            str(one.path): partial(_task, sweep, one, markers[one.path.parent]) for one in wanted
        }
        for made in run_tasks(tasks, sweep.resources, tell):
            yield from made


def _task(
    sweep: Sweep, one: Wanted, marker: Path, gpus: float, tell: Callable[[str], None]
) -> list[Path]:
    if not marker.exists():  # the checkpoint would be stranded on this node
        raise InputError(
            f"its node does not share the folder {marker.parent} with the driver: put the sweep's "
            "files on storage that every node sees at the same path"
        )
    certified = open_dataset(sweep.dataset, download=True)
    return list(checkpoints.make(sweep, certified, [one], chosen_device(gpus), _Relay(tell)))


class _Relay(Ticker):
    """Tells the driver, since nobody reads a task's stderr."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        super().__init__()
        self._tell = tell

    def tell(self, text: str) -> None:
        self._tell(text)

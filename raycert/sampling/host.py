"""A worker on its device, as a pool sees it: every job is answered, even one that raises."""

import torch

from raycert import usercode
from raycert.errors import InputError
from raycert.sampling.crashes import Crashes
from raycert.sampling.torch_state import chosen_device
from raycert.sampling.worker import Worker
from raycert.sweep.sweep import Resources
from raycert.work import Answer, CellError, Job, Lost


class Host:
    def __init__(
        self,
        gpus: float | None,
        threads: int | None,
        resources: Resources,
        crashes: Crashes | None = None,
    ) -> None:
        """With `gpus` None, a GPU is used if there is one."""
        device = chosen_device(gpus).type
        if gpus and device != "cuda":
            raise InputError(
                f"'gpus_per_worker' is {gpus:g}, but torch {torch.__version__} finds no CUDA "
                "device: remove that key to use the CPU, or check the driver and the torch build"
            )
        self._worker = Worker(device, resources.batch_size, resources.tuning, crashes)
        self._threads = threads

    def run(self, job: Job) -> Answer | CellError | Lost:
        before = torch.get_num_threads()
        torch.set_num_threads(self._threads or before)
        try:
            return answered(self._worker, job)
        finally:
            torch.set_num_threads(before)


def answered(worker: Worker, job: Job) -> Answer | CellError | Lost:
    try:
        return worker.run(job)
    except CellError as error:
        return CellError(str(error))  # without its cause, which may not pickle
    except (Exception, SystemExit) as error:
        return Lost(usercode.cause_of(error) + usercode.place_of(error))

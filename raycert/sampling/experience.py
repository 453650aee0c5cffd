"""What tuning measured, kept on disk so that later runs and other workers need not measure again.

It holds batch sizes and speeds only. Whoever uses a rewrite still checks it against the weights.
"""

import hashlib
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Annotated

import torch
from pydantic import BaseModel, Field, PositiveInt, ValidationError
from torch import nn

from raycert import newfile

_LONGER_RUN = 10  # times the draws, which repay a closer search


class Result(BaseModel):
    batch_size: PositiveInt
    # Its rate over that of the untuned model, since a machine's own speed varies.
    gain: Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Record(BaseModel):
    draws_ahead: int
    results: dict[str, Result]  # by the name of the rewrite


class Experience:
    """Of one architecture on one kind of device, with the `settings` that bear on its speed."""

    def __init__(self, module: nn.Module, device: torch.device, *settings: object) -> None:
        architecture = re.sub(r" at 0x\w+", "", repr(module))
        sizes = [tuple(parameter.shape) for parameter in module.parameters()]
        versions = torch.__version__, metadata.version("raycert")
        facts = architecture, sizes, _hardware(device), versions, settings
        self.key = hashlib.sha256(repr(facts).encode()).hexdigest()[:24]
        self._file = Path(torch.hub.get_dir(), "raycert-tuning", f"{self.key}.json")
        self._searched_for: int | None = None

    def recall(self, draws_ahead: int) -> dict[str, Result]:
        try:
            record = _Record.model_validate_json(self._file.read_bytes())
        except (OSError, ValidationError):
            return {}
        if draws_ahead > _LONGER_RUN * record.draws_ahead:
            return {}
        self._searched_for = record.draws_ahead
        return record.results

    def keep(self, results: dict[str, Result], draws_ahead: int) -> None:
        self._searched_for = self._searched_for or draws_ahead
        text = _Record(draws_ahead=self._searched_for, results=results).model_dump_json()
        with suppress(OSError):  # a home that cannot be written to costs only the next search
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with newfile.staged(self._file.parent, text.encode()) as file:
                file.replace(self._file)


def _hardware(device: torch.device) -> object:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return platform.machine(), torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()

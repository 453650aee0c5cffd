"""What tuning measured, kept on disk so that later runs and other workers need not measure again.

It holds batch sizes and speeds only. Whoever uses a rewrite still checks it against the weights.
"""

import hashlib
import platform
import re
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Annotated

import torch
from pydantic import BaseModel, Field, PositiveInt, ValidationError
from torch import nn

from raycert import newfile

_LONGER_RUN = 10  # times the draws, which repay a closer search
_LIFETIME = 7 * 24 * 3600  # so that one unlucky timing does not stand for good


class Result(BaseModel):
    batch_size: PositiveInt
    # Its rate over that of the untuned model, since a machine's own speed varies.
    gain: Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Record(BaseModel):
    draws_ahead: int
    measured: float  # when, in seconds since 1970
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
        self._record: _Record | None = None

    def recall(self, draws_ahead: int) -> dict[str, Result]:
        try:
            record = _Record.model_validate_json(self._file.read_bytes())
        except (OSError, ValidationError):
            return {}
        is_recent = 0 <= time.time() - record.measured < _LIFETIME
        if not is_recent or draws_ahead > _LONGER_RUN * record.draws_ahead:
            return {}
        self._record = record
        return record.results

    def keep(self, results: dict[str, Result], draws_ahead: int) -> None:
        """Results that join older ones are as old as those."""
        if self._record is None:
            self._record = _Record(draws_ahead=draws_ahead, measured=time.time(), results={})
        text = self._record.model_copy(update={"results": results}).model_dump_json()
        with suppress(OSError):  # a home that cannot be written to costs only the next search
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with newfile.staged(self._file.parent, text.encode()) as file:
                file.replace(self._file)


def _hardware(device: torch.device) -> object:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return platform.machine(), torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()

"""The hidden file beside a checkpoint, from which its training carries on after a kill."""

import io
from collections.abc import Callable
from importlib import metadata
from typing import Any

import torch

from raycert import locations, usercode
from raycert.newfile import write_whole
from raycert.sweep import named_files
from raycert.training.examples import TrainingSet
from raycert.training.fitting import Fitting
from raycert.training.wanted import Wanted


class ResumeFile:
    def __init__(self, one: Wanted, examples: TrainingSet) -> None:
        self._path = one.path.with_name(f".{one.path.name}.resume")
        self._grounds = _grounds(one, examples)

    def save(self, fitting: Fitting) -> None:
        content = io.BytesIO()
        torch.save({"grounds": self._grounds, "state": fitting.state()}, content)
        write_whole(self._path, content.getvalue())

    def restore(self, fitting: Fitting, tell: Callable[[str], None]) -> None:
        """If the file is from this very training. Otherwise it stays until the first `save`."""
        if not self._path.exists():
            return
        try:
            saved = torch.load(self._path, map_location="cpu", weights_only=True)
            changed = [key for key, ours in self._grounds.items() if saved["grounds"][key] != ours]
        except Exception:  # a damaged file raises nearly anything
            tell(f"Note: starting again, since {self._path} cannot be read.")
            return
        if changed:
            tell(f"Note: starting again, since {self._path} differs in: {', '.join(changed)}.")
            return
        fitting.restore(saved["state"])
        tell(f"Resuming after epoch {fitting.epochs_done}.")

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def _grounds(one: Wanted, examples: TrainingSet) -> dict[str, Any]:
    """All that decides the weights, under the names that a user is told."""
    model, settings = one.model, one.settings
    code = [network.build for network in model.networks] + [settings.loss] * bool(settings.loss)
    files = [file for network in model.networks for file in named_files.locations_of(network)]
    denoiser = model.denoiser and model.denoiser.weights
    return settings.model_dump(mode="json") | {
        "examples": examples.digest,
        "noise": repr(one.measures),
        "units": one.measures[0].units,
        "model": model.model_dump(mode="json", exclude={"train", "seeds"}),
        "code": [usercode.source_digest(str(name)) for name in code],
        "files": [named_files.hashed(file).sha256 for file in files],
        "denoiser": denoiser and locations.sha256(denoiser),
        "raycert's version": metadata.version("raycert"),
    }

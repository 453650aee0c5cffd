"""A run's int8 models, and how each was calibrated. Every file is named by its content's hash."""

import hashlib
from contextlib import suppress
from pathlib import PurePosixPath

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from raycert.store.store import Store
from raycert.sweep.behaviour import Behaviour, Fingerprint
from raycert.sweep.named_files import NamedFile

FOLDER = "int8"


class HeldOut(BaseModel):
    """An example that a model was calibrated on."""

    model_config = ConfigDict(frozen=True)

    index: int | None  # in the certified dataset; None in the training data
    digests: tuple[str, ...]  # as its dataset gives it, and as it would be in memory
    # Among rows that repeat by nature an equal one is another case, so only its index tells.
    may_repeat: bool = False


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True)

    calibration_id: str  # as in `Cell`
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")  # of the ONNX file
    examples: tuple[HeldOut, ...]
    # Of the float32 model that it was made from, which may change where no id shows it.
    files: tuple[NamedFile, ...]
    fingerprint: tuple[tuple[int, str, Behaviour], ...]

    @property
    def logits(self) -> Fingerprint:
        return {(example, digest): each for example, digest, each in self.fingerprint}


def model_file(sha256: str) -> str:
    return f"{FOLDER}/{sha256}.onnx"


def read_model(store: Store, sha256: str) -> bytes | None:
    """None if it is lost or altered."""
    return _intact(store, model_file(sha256))


def read_calibrations(store: Store) -> list[Calibration]:
    """Without damaged ones, whose models are therefore not sampled again."""
    found = []
    for name in store.folder.names(FOLDER, ".json"):
        with suppress(ValidationError):
            found.append(Calibration.model_validate_json(_intact(store, name) or b""))
    return found


def write(store: Store, calibration: Calibration, model: bytes) -> None:
    store.folder.write(model_file(calibration.sha256), model)
    content = calibration.model_dump_json().encode()
    store.folder.write(f"{FOLDER}/{hashlib.sha256(content).hexdigest()}.json", content)


def _intact(store: Store, name: str) -> bytes | None:
    if not store.folder.exists(name):
        return None
    content: bytes = store.folder.read(name).to_pybytes()
    return content if hashlib.sha256(content).hexdigest() == PurePosixPath(name).stem else None

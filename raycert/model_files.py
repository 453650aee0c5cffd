"""Models that are complete in a file: which library reads each, and which bytes make it up."""

import hashlib
import json
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from raycert import extras, locations
from raycert.errors import InputError

Format = Literal["torch", "onnx", "pickle", "xgboost", "lightgbm"]

FORMATS: dict[str, Format] = {
    ".pt2": "torch",
    ".onnx": "onnx",
    ".joblib": "pickle",
    ".pkl": "pickle",
    ".pickle": "pickle",
    ".json": "xgboost",
    ".ubj": "xgboost",
    ".txt": "lightgbm",
}
MAIN = ""  # among a model's parts, the name of the file that `build` names


def suffix_of(location: str) -> str:
    return posixpath.splitext(_without_options(location))[1].lower()


def format_of(location: str) -> Format | None:
    return FORMATS.get(suffix_of(location))


def parts(location: str) -> dict[str, str]:
    """Where the file and its external weights lie, by the names that it gives them."""
    if not locations.exists(location):
        raise InputError(f"{location} does not exist: correct the path")
    found = {MAIN: location}
    if format_of(location) == "onnx":
        for name in sorted(set(_external_files(read_onnx(location, _read(location))))):
            found[name] = _beside(location, name)
    return found


def digest(location: str) -> str:
    return _joined({name: locations.sha256(part) for name, part in parts(location).items()})


def contents(location: str) -> tuple[dict[str, bytes], str]:
    """The bytes of each part, and the digest of those very bytes."""
    found = {name: _read(part) for name, part in parts(location).items()}
    return found, _joined({name: hashlib.sha256(data).hexdigest() for name, data in found.items()})


def read_onnx(location: str, content: bytes) -> Any:
    """The model's description, without its external weights."""
    onnx = extras.imported("onnx", location)
    try:
        return onnx.load_model_from_string(content)
    except Exception as error:  # protobuf's own
        raise damaged(location, "an ONNX model") from error


def damaged(location: str, what: str) -> InputError:
    return InputError(
        f"{location} is damaged, or is not {what}: save or copy it again (from Git LFS, with "
        "'git lfs pull')"
    )


def _read(location: str) -> bytes:
    with locations.open_file(location) as file:
        return bytes(file.read())


def _joined(hashes: Mapping[str, str]) -> str:
    """For a lone file, what `sha256sum` prints."""
    if len(hashes) == 1:
        return hashes[MAIN]
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


def _without_options(location: str) -> str:
    return location.partition("?")[0] if locations.is_uri(location) else location


def _external_files(message: Any) -> Iterator[str]:
    """Tensors lie at any depth: in attributes, in the branches of an If, in functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _external_files(inner)


def _beside(location: str, name: str) -> str:
    inner = posixpath.normpath(name)
    # A job uploads what the model names, so the model may not name just any file.
    if posixpath.isabs(inner) or inner.split("/")[0] in (".", ".."):
        raise InputError(
            f"{location} keeps weights in '{name}', outside its own folder: save it again with "
            "its external data beside it"
        )
    path = _without_options(location)
    part = posixpath.join(posixpath.dirname(path), inner) + location[len(path) :]
    if not locations.exists(part):
        raise InputError(f"{location} keeps weights in {part}, which is missing: copy that too")
    return part

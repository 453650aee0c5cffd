"""Reading a file of weights, without running what is in it."""

import hashlib
import io
import pickle
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from raycert import usercode
from raycert.data.files import read_bytes, reading
from raycert.data.placeholder import Placeholder
from raycert.errors import InputError
from raycert.sampling.models.keys import NORMALIZER_KEYS, are_equal, is_quantised
from raycert.sweep.model import Network

_TOP = "."  # the name of the entry that is the file itself

# Training scripts save their options and NumPy scores beside the weights. Their names are
# read as a placeholder class, so such a file loads and none of its code runs.
_IGNORED_OBJECTS = [
    (Placeholder, name)
    for name in (
        "argparse.Namespace",
        "numpy.dtype",
        "numpy.ndarray",
        "numpy.core.multiarray.scalar",
        "numpy._core.multiarray.scalar",
        "numpy.core.multiarray._reconstruct",
        "numpy._core.multiarray._reconstruct",
        "pathlib.PosixPath",
        "pathlib.WindowsPath",
    )
]


def read_checked(location: str, digest: str | None) -> bytes:
    """The file's bytes, which are those that the cell was planned with."""
    with reading(location, "a model"):
        content = read_bytes(location)
    if digest is not None and digest != hashlib.sha256(content).hexdigest():
        raise usercode.changed(location)
    return content


def read_weights(
    network: Network, digest: str | None, real_module: Callable[[str], str]
) -> Mapping[str, Any]:
    """The state dict in `network.weights`. `real_module` finds the modules that a pickle names."""
    location = str(network.weights)
    content = read_checked(location, digest)
    try:
        if content[8:9] == b"{":  # safetensors: a length, then JSON
            saved: Any = safetensors.torch.load(content)
        else:
            saved = _unpickle(content, network.allow_pickle, real_module)
    except Exception as error:  # a damaged pickle can raise anything
        if not network.allow_pickle and (protocol := _protocol(content)) > 3:
            raise InputError(
                f"{location} was saved with pickle protocol {protocol}, which torch cannot load "
                "safely: save it with torch.save's default or, if you trust the file, add "
                "'allow_pickle: true'"
            ) from error
        raise _refusal(location, error) from error
    return _state_dict(saved, network.entry, location)


def _unpickle(content: bytes, trusted: bool, real_module: Callable[[str], str]) -> Any:
    file = io.BytesIO(content)
    with warnings.catch_warnings(action="ignore"):
        if not trusted:
            with torch.serialization.safe_globals([*_IGNORED_OBJECTS]):
                return torch.load(file, map_location="cpu", weights_only=True)

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                return super().find_class(real_module(module), name)

        module = SimpleNamespace(__name__="pickle", Unpickler=Unpickler, load=pickle.load)
        return torch.load(file, map_location="cpu", weights_only=False, pickle_module=module)


def _protocol(content: bytes) -> int:
    """Of the pickle that torch.save wrote, which starts by stating it. 0 for any other file."""
    with (
        suppress(zipfile.BadZipFile, StopIteration),
        zipfile.ZipFile(io.BytesIO(content)) as archive,
    ):
        content = archive.read(next(n for n in archive.namelist() if n.endswith("/data.pkl")))
    is_stated = len(content) > 1 and content[:1] == pickle.PROTO
    return content[1] if is_stated and content[1] <= pickle.HIGHEST_PROTOCOL else 0


def _refusal(location: str, error: Exception) -> InputError:
    if named := re.search(r"GLOBAL (\S+)", str(error)):
        return InputError(
            f"{location} holds pickled objects ({named[1]}), and loading those can run any code: "
            "save model.state_dict() instead or, if you trust the file, add 'allow_pickle: true'"
        )
    if isinstance(error, ImportError | AttributeError):
        return InputError(
            f"{location} needs code that is not here ({error}): import it in the builder's file, "
            "or save model.state_dict() instead"
        )
    if "TorchScript" in str(error):
        return InputError(
            f"{location} is a TorchScript program, not weights: return torch.jit.load(...) from "
            "a builder of your own, or export the model to a .pt2 file"
        )
    return InputError(
        f"{location} is damaged, or is neither a torch.save nor a safetensors file "
        f"({type(error).__name__}): copy it again (from Git LFS, with 'git lfs pull')"
    )


def _state_dict(saved: Any, entry: str | None, location: str) -> Mapping[str, Any]:
    entries = _entries(saved, in_lists=False)
    # Lists come second, since most hold such things as each epoch's scores.
    if not entries or (entry and entry not in entries):
        entries = _entries(saved, in_lists=True)
    choose_one = f"set 'entry' to one of {', '.join(entries)}"
    if entry and entry not in entries:
        has_named_entries = bool(entries.keys() - {_TOP})
        remedy = choose_one if has_named_entries else "remove 'entry'"
        raise InputError(f"{location} has no entry '{entry}': {remedy}")
    if not entry and not all(are_equal(*pair) for pair in pairwise(entries.values())):
        raise InputError(f"{location} holds several sets of weights: {choose_one}")
    if not entries:
        raise InputError(f"{location} holds no weights: save model.state_dict() in it")
    state = entries[entry or next(iter(entries))]
    return {**state, **_normalizer_in(saved)}


def _normalizer_in(saved: Any) -> dict[str, Tensor]:
    """A normaliser that was saved beside the sets of weights. It is part of the model."""
    if isinstance(saved, Mapping):
        for pair in NORMALIZER_KEYS:
            if all(isinstance(saved.get(key), Tensor) for key in pair):
                return {key: saved[key] for key in pair}
    return {}


def _entries(saved: Any, in_lists: bool) -> dict[str, Mapping[str, Any]]:
    """Every set of weights, to two levels down."""
    found = {}
    for key, value in _children(saved, in_lists):
        if state := _weights_in(value):
            found[str(key)] = state
        else:
            inner = _children(value, in_lists)
            found |= {f"{key}.{k}": state for k, v in inner if (state := _weights_in(v))}
    # Beside other entries, tensors at the top count only if they are named like a layer's.
    # The rest are such things as a random generator's state, or a list of losses.
    top = _weights_in(saved) or {}
    named_like_layers = any(key.endswith("weight") for key in top)
    if top and (named_like_layers or not found):
        found[_TOP] = {key: value for key, value in top.items() if key not in found}
    return found


def _children(value: Any, in_lists: bool) -> Iterable[tuple[Any, Any]]:
    if in_lists and isinstance(value, list | tuple):
        return enumerate(value)
    return value.items() if isinstance(value, Mapping) else ()


def _weights_in(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, nn.Module):
        value = value.state_dict()
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        return None
    has_arrays = any(
        is_quantised(item) or (isinstance(item, Tensor) and item.ndim) for item in value.values()
    )
    return value if has_arrays else None  # scalars alone are scores or counters

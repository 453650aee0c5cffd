"""Estimators as `joblib.dump` and `pickle.dump` save them, and as builders return them."""

import hashlib
import io
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from raycert import extras, model_files
from raycert.errors import InputError
from raycert.sampling.models.request import Request

# What differs between two fits or two machines, and changes no prediction.
_INCIDENTAL = {"n_jobs", "_sklearn_version", "cv_results_", "refit_time_"}
_CODE = type, FunctionType, MethodType, ModuleType


def unpickled(request: Request) -> Any:
    """This runs whatever code the file asks for: the sweep has said `allow_pickle`."""
    joblib = extras.imported("joblib", request.build)
    content = request.files()[model_files.MAIN]
    try:
        return joblib.load(io.BytesIO(content))
    except (ImportError, AttributeError) as error:
        command = isinstance(error, ImportError) and extras.install_command(error.name)
        remedy = command or (
            "install the versions that it was saved with, or load it in a builder that defines "
            "its classes"
        )
        raise InputError(
            f"{request.build} needs code that is not here ({error}): {remedy}"
        ) from error
    except Exception as error:  # a damaged pickle can raise anything
        raise model_files.damaged(request.build, "from joblib.dump or pickle.dump") from error


def fitted_digest(estimator: Any) -> bytes:
    """A hash of the numbers and text that it holds. Its pickle differs from process to process."""
    digest = hashlib.sha256()
    for chunk in _contents(estimator, {}):
        digest.update(b"%d:" % len(chunk) + chunk)
    return digest.digest()


def _contents(value: Any, seen: dict[int, Any]) -> Iterator[bytes]:
    if value is None or isinstance(value, str | int | float | np.generic):
        yield repr(value).encode()
    elif isinstance(value, bytes | bytearray):
        yield bytes(value)
    elif isinstance(value, np.ndarray):
        yield from _array_contents(value, seen)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _contents(item, seen)
    elif isinstance(value, dict):
        keys = sorted(value.keys() - _INCIDENTAL, key=str)
        yield from _contents([(key, value[key]) for key in keys], seen)
    elif not isinstance(value, _CODE) and id(value) not in seen:
        seen[id(value)] = value  # held, so that its id is not given to another
        yield from _contents((type(value).__name__, _state_of(value)), seen)


def _state_of(value: Any) -> Any:
    try:
        return value.__getstate__()
    except TypeError:  # it cannot be pickled, as a lock cannot
        return None


def _array_contents(array: Any, seen: dict[int, Any]) -> Iterator[bytes]:
    if array.dtype.names:  # the padding between a record's fields holds anything
        yield from _contents([array[name] for name in array.dtype.names], seen)
    elif array.dtype == object:
        yield from _contents(array.tolist(), seen)
    else:
        yield array.tobytes()

"""Running an ONNX model that is one string of bytes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from raycert import model_files
from raycert.errors import InputError
from raycert.sampling.models.foreign import Array, Foreign
from raycert.sampling.models.libraries import onnx as library

INPUT, OUTPUT = "input", "logits"
NAME = "the int8 model"


def session_of(content: bytes) -> Any:
    """On the CPU, since other devices have other integer kernels, or none."""
    runtime, files = library.imported_runtime(NAME), {model_files.MAIN: content}
    return library.new_session(runtime, NAME, files, torch.get_num_threads(), None)


def logits_of(content: bytes) -> Callable[[Array], Array]:
    session = session_of(content)
    return lambda x: session.run([OUTPUT], {INPUT: np.ascontiguousarray(x)})[0]


def as_module(content: bytes) -> Foreign:
    """For a stored model, which may be anyone's."""
    with library.unpacked({model_files.MAIN: content}) as alone:
        try:
            model_files.parts(str(alone))
        except InputError as error:
            raise InputError(f"{NAME} is no ONNX file that is whole in itself ({error})") from None
    logits = logits_of(content)
    # Tuning remembers a batch size for each name, and the length tells architectures apart.
    return Foreign(f"{NAME} of {len(content):,} bytes", lambda x, _: logits(x))

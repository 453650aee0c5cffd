"""An ONNX file, run by ONNX Runtime."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from raycert import extras, model_files
from raycert.errors import InputError
from raycert.sampling.models.exported import OTHER_SHAPE, accepts
from raycert.sampling.models.foreign import Array, Foreign, in_columns, places_among
from raycert.sampling.models.names import classes_of_estimator, columns_for
from raycert.sampling.models.outputs import several_outputs
from raycert.sampling.models.request import Built, Request

_FLOATS = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
_NUMBERS = _FLOATS | {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_TEXT = "tensor(string)"
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

Feed = Callable[[Array], dict[str, Array]]


class OnnxFile(Foreign):
    """It keeps its bytes and the name of its chosen output, for `precision: int8`."""

    files: dict[str, bytes]
    output: str


def imported_runtime(needed_by: str) -> Any:
    # Without this, ONNX Runtime reports to its maker from the moment that it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return extras.imported("onnxruntime", needed_by)


def load(request: Request) -> Built:
    runtime = imported_runtime(request.build)
    files, threads = request.files(), torch.get_num_threads()
    has_cuda = _CUDA in runtime.get_available_providers()

    @cache
    def session_on(gpu: int | None) -> Any:
        return new_session(runtime, request.build, files, threads, gpu)

    inputs, outputs = session_on(None).get_inputs(), session_on(None).get_outputs()
    feed, output = _feed(inputs, request), _chosen(outputs, request)
    fixed_batch = inputs[0].shape[0] if inputs[0].shape else None
    gives_labels = output.type not in _FLOATS and output.shape[1:] in ([], [1])
    classes = _class_labels(model_files.read_onnx(request.build, files[model_files.MAIN]))
    if output.type == _TEXT and not classes:
        classes = _datasets_classes(request)

    def run(x: Array, device: torch.device) -> Array:
        session = session_on(device.index if device.type == "cuda" and has_cuda else None)

        def once(batch: Array) -> Array:
            return np.asarray(session.run([output.name], feed(batch))[0])

        result = _in_batches(once, x, fixed_batch) if isinstance(fixed_batch, int) else once(x)
        return places_among(classes, result) if gives_labels and classes else result

    is_a_guess = request.logits is None and output.name != "logits" and not gives_labels
    names = ", ".join(each.name for each in outputs)
    network = OnnxFile(request.build, run, uses_gpu=has_cuda)
    network.files, network.output = files, output.name
    return Built(
        network,
        returns="label" if gives_labels else None,
        picks_output=True,
        classes=classes_of_estimator(classes, request) if classes else None,
        doubts=(several_outputs(names),) if is_a_guess and len(outputs) > 1 else (),
    )


def new_session(
    runtime: Any, location: str, files: dict[str, bytes], threads: int, gpu: int | None
) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # its errors are raised too
    providers = [_CPU] if gpu is None else [(_CUDA, {"device_id": gpu, "use_tf32": 0}), _CPU]
    # A folder of the bytes that were hashed. Given them in memory, ONNX Runtime would still read
    # the external weights of a branch or a loop from the working folder.
    with unpacked(files) as main:
        try:
            return runtime.InferenceSession(main, options, providers=providers)
        except Exception as error:  # its errors have no common base
            cause = str(error).strip().replace(str(main), location)
            raise InputError(
                f"ONNX Runtime {runtime.__version__} cannot load {location} ({cause}): export the "
                "model again, or install the version that it ships with"
            ) from error


@contextmanager
def unpacked(files: dict[str, bytes]) -> Iterator[Path]:
    """The main file, in a temporary folder that holds nothing but the model's parts."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main = Path(folder, f"{Path(folder).name}.onnx")
        for name, content in files.items():
            file = main if name == model_files.MAIN else Path(folder, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        yield main


def _feed(inputs: list[Any], request: Request) -> Feed:
    """One input that takes the whole batch, or one for each of a table's features."""
    if len(inputs) == 1 and inputs[0].type in _FLOATS:
        name, dtype, sides = inputs[0].name, _FLOATS[inputs[0].type], inputs[0].shape[1:]
        if sides and not accepts(sides, request.shape):
            raise InputError(
                f"{request.build} takes examples of shape {tuple(sides)}, but is given "
                f"{request.shape}: {OTHER_SHAPE}"
            )
        return lambda x: {name: np.ascontiguousarray(x, dtype)}
    are_columns = all(each.type in _NUMBERS and each.shape[1:] in ([], [1]) for each in inputs)
    if not (inputs and are_columns and request.feature_names):
        taken = ", ".join(f"{each.name} as {each.type}" for each in inputs)
        raise InputError(
            f"{request.build} takes {taken or 'nothing'}: export it for one batch of floats, or "
            "for a number from each column of a table"
        )
    columns = columns_for([each.name for each in inputs], None, request)
    return lambda x: {
        each.name: column.astype(_NUMBERS[each.type]).reshape(-1, *each.shape[1:])
        for each, column in zip(inputs, in_columns(x, columns).T, strict=True)
    }


def _chosen(outputs: list[Any], request: Request) -> Any:
    named = {each.name: each for each in outputs}
    choices: dict[int | str, Any] = {**named, **dict(enumerate(outputs))}
    key = request.logits if request.logits is not None else "logits" if "logits" in named else 0
    if key not in choices or not choices[key].type.startswith("tensor"):
        tensors = ", ".join(each.name for each in outputs if each.type.startswith("tensor"))
        raise InputError(
            f"{request.build} gives no tensor {key!r}: set 'logits' to one of {tensors}"
        )
    return choices[key]


def _class_labels(model: Any) -> list[Any]:
    """The classes of an estimator that was converted from scikit-learn.

    They are on the node that gives its labels or its table of probabilities, or in the list that
    its labels are looked up in. Other nodes, such as an ensemble's members, may have their own.
    """
    from onnx import numpy_helper

    lists = {each.name: each for each in model.graph.initializer if not each.external_data}
    makers = {name: node for node in model.graph.node for name in node.output}
    for output in model.graph.output:
        node = makers.get(output.name)
        while node is not None and node.op_type in ("Identity", "Cast", "Reshape"):
            node = makers.get(node.input[0])
        if node is None:
            continue
        if node.op_type == "ArrayFeatureExtractor" and node.input[0] in lists:
            return list(numpy_helper.to_array(lists[node.input[0]]).reshape(-1).tolist())
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                return [text.decode() for text in attribute.strings] or list(attribute.ints)
    return []


def _datasets_classes(request: Request) -> list[Any]:
    if not request.class_names:
        raise InputError(
            f"{request.build} gives text labels, but the dataset's are numbers: set 'logits' to "
            "the output that holds its scores"
        )
    return [name for name in request.class_names if name]


def _in_batches(run: Callable[[Array], Array], x: Array, size: int) -> Array:
    """For a model that was exported for one batch size. The last batch is filled with copies."""
    padded = np.concatenate([x, x[:1].repeat(-len(x) % size, axis=0)])
    return np.concatenate([run(padded[at : at + size]) for at in range(0, len(x), size)])[: len(x)]

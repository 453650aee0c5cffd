"""A whole classifier as one ONNX graph in float32, from the noisy input to the logits."""

import copy
import io
import tempfile
import warnings
from pathlib import Path

import onnx
import torch
from onnx import ModelProto, compose, version_converter
from torch import Tensor, nn

from raycert import model_files
from raycert.errors import InputError
from raycert.sampling.models.classifier import Classifier
from raycert.sampling.models.exported import Exported
from raycert.sampling.models.foreign import Foreign
from raycert.sampling.models.int8.running import INPUT, NAME, OUTPUT
from raycert.sampling.models.libraries import onnx as library
from raycert.sampling.torch_state import assigned

_OPSET = 18
_IR_VERSION = 10


def exported(classifier: Classifier, inputs: Tensor) -> ModelProto:
    """With constants and batch norm folded. A trace may be wrong, so check what it computes."""
    network = classifier.network
    is_file = isinstance(network, library.OnnxFile)
    for part in classifier.modules():
        if isinstance(part, Foreign) and not (is_file and part is network):
            raise InputError(f"{part.name} runs outside torch, and is no ONNX classifier")
        if isinstance(part, torch.jit.ScriptModule):
            raise InputError("it is TorchScript, and not a plain torch module")
        if isinstance(part, Exported) and part.min_batch == part.max_batch:
            raise InputError("it was exported for one batch size, and not with a dynamic one")
    if classifier.outputs and classifier.outputs.returns == "label":
        raise InputError("it returns labels, and not scores")
    whole = _around_file(classifier, inputs) if is_file else _traced(classifier, inputs)
    return _folded(whole)


def _traced(module: nn.Module, inputs: Tensor) -> ModelProto:
    file = io.BytesIO()
    with (
        warnings.catch_warnings(action="ignore"),
        torch.no_grad(),
        # The exporter calls it, and a class that overrides it may leave eval mode.
        assigned(module, "train", lambda *_: module),
        assigned(torch.backends.mha, "_is_fastpath_enabled", False),  # ONNX has no such operator
        assigned(torch._C, "_jit_onnx_log", lambda *_: None),  # a failure prints the whole graph
    ):
        torch.onnx.export(
            module,
            (inputs.clone(),),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    return onnx.load_model_from_string(file.getvalue())


def _around_file(classifier: Classifier, inputs: Tensor) -> ModelProto:
    """The file's own graph, between what the sweep puts before it and after it."""
    file, before = classifier.network, copy.copy(classifier)
    assert isinstance(file, library.OnnxFile)
    assert classifier.outputs is not None
    before._modules = classifier._modules | {"network": nn.Identity(), "outputs": None}
    network = _read_whole(file.files)
    constants = {each.name for each in network.graph.initializer}
    fed = [each for each in network.graph.input if each.name not in constants]
    if len(fed) != 1 or fed[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise InputError(f"{file.name} does not take one batch of float32")
    # Many files are exported for one batch size, and work with any.
    del network.graph.value_info[:]
    for each in (*fed, *network.graph.output):
        for batch in each.type.tensor_type.shape.dim[:1]:
            batch.dim_param = "batch"

    parts = {
        "before/": _traced(before, inputs),
        "network/": network,
        "after/": _traced(classifier.outputs, file(before(inputs.clone()))),
    }
    opset = max(_OPSET, *(each.version for each in network.opset_import if not each.domain))
    first, middle, last = (_as_part(part, prefix, opset) for prefix, part in parts.items())
    whole = compose.merge_models(first, middle, [(f"before/{OUTPUT}", f"network/{fed[0].name}")])
    joint = (f"network/{file.output}", f"after/{INPUT}")
    whole = compose.merge_models(whole, last, [joint], outputs=[f"after/{OUTPUT}"])
    return _renamed(whole, f"before/{INPUT}", f"after/{OUTPUT}")


def _read_whole(files: dict[str, bytes]) -> ModelProto:
    with library.unpacked(files) as main:
        return onnx.load_model(main)


def _as_part(model: ModelProto, prefix: str, opset: int) -> ModelProto:
    part = compose.add_prefix(version_converter.convert_version(model, opset), prefix)
    part.ir_version = _IR_VERSION
    return part


def _renamed(model: ModelProto, first: str, last: str) -> ModelProto:
    graph = model.graph
    graph.node.insert(0, onnx.helper.make_node("Identity", [INPUT], [first]))
    graph.node.append(onnx.helper.make_node("Identity", [last], [OUTPUT]))
    del graph.input[1:]  # weights that an old exporter listed as inputs
    graph.input[0].name, graph.output[0].name = INPUT, OUTPUT
    return model


def _folded(model: ModelProto) -> ModelProto:
    runtime = library.imported_runtime(NAME)
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # Higher levels bring in operators that suit only this processor.
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        content = Path(options.optimized_model_filepath).read_bytes()
    folded: ModelProto = model_files.read_onnx(NAME, content)
    return folded

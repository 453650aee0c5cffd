"""ONNX files written node by node, so that no exporter stands between a test and its truth."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save_linear(path, weight, bias=0, batch="n", outputs=("scores",), external=None):
    """`scores` is x @ weight + bias, `negated` the opposite, and `label` the best score's place."""
    weight = np.array(weight, np.float32)
    nodes = [
        helper.make_node("Gemm", ["x", "weight", "bias"], ["scores"]),
        helper.make_node("Neg", ["scores"], ["negated"]),
        helper.make_node("ArgMax", ["scores"], ["label"], axis=1, keepdims=0),
    ]
    tensors = {"weight": weight, "bias": np.zeros(weight.shape[1], np.float32) + np.float32(bias)}
    kinds = {"label": (TensorProto.INT64, [batch])}
    scores = TensorProto.FLOAT, [batch, weight.shape[1]]
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, len(weight)])],
        [helper.make_tensor_value_info(name, *kinds.get(name, scores)) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in tensors.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    if external:
        (path.parent / external).unlink(missing_ok=True)  # or it is appended to
    onnx.save(
        model, path, save_as_external_data=bool(external), location=external, size_threshold=0
    )
    return path

import sys

import numpy as np
import onnx
import pytest
import torch
from onnx import helper

from raycert.errors import InputError
from raycert.sampling.models import load_classifier
from tests.onnx_files import save_linear

WEIGHT = np.array([[1, 0], [0, 2], [-1, 1]], np.float32)
X = torch.randn(7, 3, generator=torch.Generator().manual_seed(0))
SCORES = X @ torch.from_numpy(WEIGHT)


@pytest.mark.parametrize("options", [{}, {"batch": 1}, {"batch": 4}, {"external": "w.data"}])
def test_a_file_gives_its_scores_for_any_batch(load, tmp_path, options):
    file = save_linear(tmp_path / "m.onnx", WEIGHT, **options)
    torch.testing.assert_close(load((3,), build=file)(X), SCORES)


def test_external_weights_are_part_of_the_identity_and_held_to_it(cell_of, tmp_path):
    file = save_linear(tmp_path / "m.onnx", WEIGHT, external="w.data")
    cell, description = cell_of((3,), build=file), file.read_bytes()
    save_linear(file, -WEIGHT, external="w.data")
    assert file.read_bytes() == description
    assert cell_of((3,), build=file).id != cell.id
    with pytest.raises(InputError, match="has changed"):
        load_classifier(cell)
    (tmp_path / "w.data").unlink()
    with pytest.raises(InputError, match=r"w\.data, which is missing"):
        cell_of((3,), build=file)


def test_a_branchs_external_weights_are_the_files_own(load, tmp_path, monkeypatch):
    for name, weight in (("old", -WEIGHT), ("new", WEIGHT)):
        (tmp_path / name).mkdir()
        model = onnx.load(save_linear(tmp_path / "plain.onnx", weight))
        inputs, outputs = model.graph.input, model.graph.output
        branch = helper.make_graph(model.graph.node, "branch", [], outputs, model.graph.initializer)
        nodes = [
            helper.make_node("ReduceMax", ["x"], ["top"], keepdims=0),
            helper.make_node("IsNaN", ["top"], ["which"]),
            helper.make_node("If", ["which"], ["y"], then_branch=branch, else_branch=branch),
        ]
        y = helper.make_value_info("y", outputs[0].type)
        model.graph.CopyFrom(helper.make_graph(nodes, "branching", inputs, [y]))
        external = {"save_as_external_data": True, "location": "w.data", "size_threshold": 0}
        onnx.save(model, tmp_path / name / "m.onnx", **external)
    monkeypatch.chdir(tmp_path / "old")
    torch.testing.assert_close(load((3,), build=tmp_path / "new/m.onnx")(X), SCORES)


def test_weights_outside_the_models_folder_are_refused(cell_of, tmp_path):
    (tmp_path / "inner").mkdir()
    save_linear(tmp_path / "m.onnx", WEIGHT, external="w.data")
    model = onnx.load(tmp_path / "m.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../w.data"
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its own folder"):
        cell_of((3,), build=tmp_path / "inner/m.onnx")


def test_of_several_outputs_the_first_is_doubted_and_logits_chooses(load, tmp_path):
    file = save_linear(tmp_path / "m.onnx", WEIGHT, outputs=["negated", "scores", "label"])
    assert "several outputs (negated, scores, label)" in load((3,), build=file).doubts[0]
    for key in (1, "scores", "label"):
        classifier = load((3,), build=file, logits=key)
        assert torch.equal(classifier(X).argmax(1), SCORES.argmax(1))
        assert not classifier.doubts


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shape": (4,)}, r"takes examples of shape \(3,\), but is given \(4,\)"),
        ({"logits": "out"}, "set 'logits' to one of scores"),
        ({"precision": "bfloat16"}, "remove 'precision'"),
    ],
)
def test_keys_that_do_not_suit_the_file_are_refused(load, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        load(**{"shape": (3,)} | keys, build=save_linear(tmp_path / "m.onnx", WEIGHT))


def test_a_missing_library_gives_its_command(load, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"needs onnxruntime: pip install 'raycert\[onnx\]'"):
        load((3,), build=save_linear(tmp_path / "m.onnx", WEIGHT))

"""Models that other libraries run, through every command."""

import joblib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import raycert
from tests import runs
from tests.onnx_files import save_linear
from tests.projects import Project

W = [1.0, -2.0, 0.5, 0.0]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, examples=8, w=W)
    save_linear(tmp_path / "linear.onnx", np.array(W)[:, None], external="linear.data")
    estimator = LogisticRegression().fit(project.x, project.y)
    estimator.coef_, estimator.intercept_ = np.array([W]), np.zeros(1)
    joblib.dump(estimator, tmp_path / "linear.joblib")
    models = {
        "onnx": {"build": "linear.onnx", "returns": "logit"},
        "sklearn": {"build": "linear.joblib", "allow_pickle": True},
    }
    return project.change(models=models)


@pytest.mark.slow
def test_one_linear_model_votes_alike_in_each_library_and_serves_from_its_run(project):
    run = project.submit(sampling={"n": 3000})
    names = {row["cell_id"]: row["model"] for row in run.cells.to_pylist()}
    votes = {name: {} for name in names.values()}
    for row in run.votes.to_pylist():
        votes[names[row["cell_id"]]][row["example"], row["stage"]] = row["classes"], row["counts"]
    assert votes["linear"] == votes["onnx"] == votes["sklearn"]
    assert sum(len(classes) == 2 for classes, _ in votes["linear"].values()) >= 8

    assert runs.raycert("verify", project.output).exit_code == 0
    for name in ("onnx", "sklearn"):
        smoothed = raycert.load(project.output, model=name, seed=0)
        assert smoothed.predict(np.array([W, np.negative(W)])).tolist() == [1, 0]
        attack = runs.raycert("attack", project.output, "--model", name)
        assert attack.exit_code == 2
        assert "runs outside torch, so it has no gradients" in attack.stderr


def probed(folder, estimator, **dataset):
    joblib.dump(estimator, folder / "m.joblib")
    project = Project(folder)
    models = {"m": {"build": "m.joblib", "allow_pickle": True}}
    project.sweep |= {"dataset": dataset, "models": models}
    return " ".join(runs.raycert("submit", "--inline", project.change().file).output.split())


def test_a_fixed_decimal_reaches_an_encoder_as_it_was_typed(tmp_path):
    table = pd.DataFrame({"age": [1.0, 2, 3, 4], "rate": [0.1, 0.2] * 2, "y": [0, 1] * 2})
    table.to_csv(tmp_path / "t.csv", index=False)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["rate"]))
    model = make_pipeline(encoder, LogisticRegression()).fit(table[["age", "rate"]], table.y)
    assert "100% right clean" in probed(tmp_path, model, path="t.csv", y="y", fixed=["rate"])


@pytest.mark.parametrize(
    ("class_map", "said"),
    [(None, "100% right clean"), ('["c", "b", "a"]', "counts 'a' as 0, 'b' as 1, 'c' as 2")],
)
def test_an_estimators_classes_meet_the_class_folders(tmp_path, class_map, said):
    for name, colour in (("b", "lime"), ("c", "blue")):
        (tmp_path / "images" / name).mkdir(parents=True)
        Image.new("RGB", (1, 1), colour).save(tmp_path / "images" / name / "0.png")
    (tmp_path / "map.json").write_text(class_map or "")
    model = LogisticRegression().fit(np.eye(3), ["a", "b", "c"])
    assert said in probed(tmp_path, model, path="images", class_map=class_map and "map.json")


def test_a_class_map_that_merges_an_estimators_classes_is_warned_of(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n0,ok\n5,fraud\n9,theft\n")
    (tmp_path / "map.json").write_text('{"ok": 0, "fraud": 1, "theft": 1}')
    model = LogisticRegression().fit([[0], [5], [9]], ["ok", "fraud", "theft"])
    assert "cannot merge" in probed(tmp_path, model, path="t.csv", y="y", class_map="map.json")


def test_an_estimator_is_not_trained(project):
    (project.folder / "tree.py").write_text(
        "import joblib, pathlib\n"
        "build = lambda: joblib.load(pathlib.Path(__file__).with_name('linear.joblib'))"
    )
    np.savez(project.folder / "train.npz", x=project.x + 1, y=project.y)
    model = {"build": "tree.py:build", "weights": "new.pt", "normalize": "none"}
    train = {"dataset": {"path": "train.npz", "bounds": [-100, 100]}}
    done = runs.raycert("train", project.change(models={"tree": model}, train=train).file)
    assert done.exit_code == 2
    assert "only torch modules are trained" in done.stderr


@pytest.mark.parametrize("class_map", [None, "map.json"])
def test_a_few_class_folders_for_a_model_with_more_classes_are_warned_of(tmp_path, class_map):
    for name, colour in (("a", "red"), ("c", "blue")):
        (tmp_path / "images" / name).mkdir(parents=True)
        Image.new("RGB", (1, 1), colour).save(tmp_path / "images" / name / "0.png")
    (tmp_path / "map.json").write_text('["a", "b", "c"]')
    project = Project(tmp_path)
    project.sweep |= {"models": {"m": {"build": "torch.nn:Flatten"}}}
    project.sweep["dataset"] = {"path": "images", "class_map": class_map}
    for command in (["plan", "--probe"], ["submit", "--inline"]):
        said = " ".join(runs.raycert(*command, project.change().file).output.split())
        assert ("the model has 3: add a 'class_map'" in said) == (class_map is None)
        assert "clean" in said

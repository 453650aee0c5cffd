"""`precision: int8`, from a submit to the served model."""

import json
import shutil
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from scipy.stats import norm

import raycert
from raycert.errors import InputError
from tests.projects import Project, counts
from tests.runs import raycert as command
from tests.support import ROOT

pytestmark = pytest.mark.slow

TWO_LAYERS = '''
from pathlib import Path

import torch

def build(w):
    """Class 1 where w . x + shift > 0, since relu(z) - relu(-z) is z."""
    shift = float(Path(__file__).with_name("shift").read_text())
    hidden, last = torch.nn.Linear(len(w), 2, bias=False), torch.nn.Linear(2, 2, bias=False)
    hidden.weight.data = torch.tensor([w, [-each for each in w]])
    last.weight.data = torch.tensor([[0.0, 0.0], [1.0, -1.0]])
    model = torch.nn.Sequential(hidden, torch.nn.ReLU(), last)
    model.register_forward_hook(lambda _, x, y: y + torch.tensor([0, shift]))
    return model
'''
W = (1.0, 0.3, -0.2, 0.1)


def int8_project(folder, examples=100, **dataset):
    project = Project(folder, examples, W, TWO_LAYERS)
    (project.folder / "shift").write_text("0")
    project.sweep["models"]["linear"]["precision"] = "int8"
    return project.change(dataset=dataset, sampling={"n": 100, "n0": 10})


@pytest.fixture
def project(tmp_path):
    return int8_project(tmp_path, limit=20)


def certified(run):
    return set(run.certificates["example"].to_pylist())


def held_out(project):
    records = [json.loads(file.read_text()) for file in project.output.glob("int8/*.json")]
    return {each["index"] for record in records for each in record["examples"]}


def stored_model(project):
    [file] = project.output.glob("int8/*.onnx")
    return file


def current_id(run):
    return run.cells.filter(run.cells["current"])["cell_id"].to_pylist()


def test_votes_follow_the_true_share_and_are_not_float32s(tmp_path):
    project = int8_project(tmp_path, limit=20).change(sampling={"n": 4000})
    run = project.submit()
    rows = [row for row in counts(run) if row["n"] == 4000]
    shares = [dict(zip(r["classes"], r["counts"], strict=True)).get(1, 0) / 4000 for r in rows]
    truth = norm.cdf(project.x[[row["example"] for row in rows]] @ W / (0.5 * np.linalg.norm(W)))
    np.testing.assert_allclose(shares, truth, atol=0.035)

    del project.sweep["models"]["linear"]["precision"]
    in_float32 = [row for row in counts(project.submit(output="float32")) if row["n"] == 4000]
    assert [row["counts"] for row in in_float32] != [row["counts"] for row in rows]


def test_a_subset_that_grows_keeps_its_votes_and_never_reaches_what_was_calibrated_on(
    project, capsys
):
    first = project.submit()
    assert "calibrated on 64 examples of the dataset" in capsys.readouterr().err
    assert certified(first) == set(range(20))
    held, cell = held_out(project), current_id(first)
    assert len(held) == 64

    grown = project.submit(dataset={"limit": 100})
    assert "64 of the 100 examples chosen are left out" in capsys.readouterr().err
    assert (certified(grown), current_id(grown)) == (set(range(100)) - held, cell)
    assert project.last_attempt()["draws"] == 16 * 110
    assert command("verify", project.output, "--all").exit_code == 0
    assert "1 cell x 36 examples" in command("plan", project.file).output


def test_examples_that_were_calibrated_on_are_known_after_the_data_is_reordered(project):
    project.submit()
    held = held_out(project)
    project.save_data(project.x[::-1], project.y[::-1])
    assert not certified(project.submit(dataset={"limit": 100})) & {99 - index for index in held}


def test_a_whole_dataset_gives_up_a_tenth_once(tmp_path):
    project = int8_project(tmp_path, 40)
    first = certified(project.submit())
    assert len(first) == 36
    assert first == set(range(40)) - held_out(project)
    (project.folder / "shift").write_text("0.5")
    assert certified(project.submit()) == first


def test_training_data_costs_no_example_and_is_not_needed_again(tmp_path, capsys):
    project = int8_project(tmp_path, 20)
    x = np.random.default_rng(1).uniform(-1, 1, (80, 4)).astype(np.float32)
    np.savez(tmp_path / "train.npz", x=x, y=np.zeros(80, int))
    run = project.submit(train={"dataset": {"path": "train.npz", "bounds": [-100, 100]}})
    assert "calibrated on 64 training examples" in capsys.readouterr().err
    assert certified(run) == set(range(20))
    (tmp_path / "train.npz").unlink()
    assert counts(project.submit()) == counts(run)


@pytest.mark.parametrize("first", [20, 100])
def test_training_data_that_is_the_test_data_is_not_certified(tmp_path, first):
    project = int8_project(tmp_path, limit=first)
    shutil.copy(tmp_path / "data.npz", tmp_path / "train.npz")
    project.submit(train={"dataset": {"path": "train.npz", "bounds": [-100, 100]}})
    run = project.submit(dataset={"limit": 100})
    [file] = project.output.glob("int8/*.json")
    digests = {name for e in json.loads(file.read_text())["examples"] for name in e["digests"]}
    assert not digests & set(run.votes["input_digest"].to_pylist())
    assert len(certified(run)) == {20: 36, 100: 90}[first]


def test_rows_that_repeat_by_nature_are_not_all_left_out(tmp_path):
    project = int8_project(tmp_path)
    project.save_data(np.float32([[1, 0, 0, 0], [-1, 0, 0, 0]] * 50), np.array([1, 0] * 50))
    assert len(certified(project.submit())) == 90


@pytest.mark.parametrize("has_training_data", [False, True])
def test_what_is_left_out_is_a_fair_sample_where_most_rows_repeat(tmp_path, has_training_data):
    project = int8_project(tmp_path, 400, limit=20).change(sampling={"n": 20})
    is_common = np.arange(400) % 5 > 0
    project.x[is_common] = [1, 0, 0, 0]
    project.save_data(project.x, is_common.astype(int))
    if has_training_data:
        np.savez(tmp_path / "train.npz", x=project.x[::-1], y=project.y[::-1])
        project.change(train={"dataset": {"path": "train.npz", "bounds": [-100, 100]}})
    assert certified(project.submit()) == set(range(20))
    grown = certified(project.submit(dataset={"limit": 400}))
    assert grown == set(range(400)) - held_out(project)
    assert is_common[sorted(grown)].mean() == pytest.approx(0.8, abs=0.03)
    evaluated = raycert.load(project.output).evaluate((project.x, project.y), [0], n=20)
    assert certified(evaluated) == grown


def test_training_rows_that_equal_certified_ones_are_reported(tmp_path, capsys):
    project = int8_project(tmp_path, 40)
    copied = np.r_[0, np.arange(40)]  # one twin, as if rows repeated by nature
    np.savez(tmp_path / "train.npz", x=project.x[copied], y=project.y[copied])
    project.submit(train={"dataset": {"path": "train.npz", "bounds": [-100, 100]}})
    assert "41 training examples, of which 41 equal certified ones" in capsys.readouterr().err


def test_training_data_that_is_the_dataset_under_other_labels_is_not_certified(tmp_path):
    project = int8_project(tmp_path, 40, y="y")
    np.savez(tmp_path / "data.npz", x=project.x, y=project.y, coarse=1 - project.y)
    training = project.sweep["dataset"] | {"y": "coarse"}
    run = project.submit(train={"dataset": training})
    assert len(held_out(project)) == 4
    assert certified(run) == set(range(40)) - held_out(project)


def test_a_changed_float32_model_is_neither_verified_nor_served(project):
    """Only inputs below 0 feel the shift, and the fixed ones that stand for any are above."""
    scaled = "y * (1 + shift * (-x[0][:, :1]).relu())"
    source = TWO_LAYERS.replace("y + torch.tensor([0, shift])", scaled)
    (project.folder / "model.py").write_text(source)
    project.submit()
    (project.folder / "shift").write_text("0.005")
    result = command("verify", project.output)
    assert (result.exit_code, "other logits" in " ".join(result.output.split())) == (2, True)
    (project.folder / "shift").write_text("5")
    with pytest.raises(InputError, match="other logits"):
        raycert.load(project.output)


def test_a_model_is_not_served_without_the_record_of_what_it_was_calibrated_on(project):
    first = project.submit()
    [record] = project.output.glob("int8/*.json")
    record.unlink()
    with pytest.raises(InputError, match="what its int8 model was calibrated on"):
        raycert.load(project.output)
    assert counts(project.submit()) == counts(first)
    raycert.load(project.output)


def test_a_probe_tries_the_stored_model(project, monkeypatch):
    project.submit()
    monkeypatch.delattr("torch.onnx.export")
    monkeypatch.setattr("raycert.driver.precisions._ON_CPU", ("int8",))
    result = command("plan", project.file, "--probe")
    assert (result.exit_code, "cannot be made int8" in result.output) == (0, False)


def test_a_baseline_with_the_examples_that_int8_leaves_out_is_refused_with_the_remedy(tmp_path):
    project = int8_project(tmp_path, 40)
    project.submit()
    del project.sweep["models"]["linear"]["precision"]
    project.submit(output="float32")
    asked = "--norm", "l2", "--radius", 0, "--max-drop", 0.1
    result = command("check", tmp_path / "run", "--baseline", project.output, *asked)
    assert (result.exit_code, "train.dataset" in result.output) == (2, True)


def test_other_sampling_and_batches_use_the_stored_model_with_no_new_calibration(project, capsys):
    first = project.submit()
    capsys.readouterr()
    project.submit(sampling={"n": 50})
    shutil.rmtree(project.output / "votes")
    again = project.submit(sampling={"n": 100}, resources={"batch_size": 3, "cpus_per_worker": 2})
    assert "calibrated" not in capsys.readouterr().err
    assert counts(again) == counts(first)


def test_a_small_change_that_no_hash_shows_gets_another_model(project, capsys):
    before = current_id(project.submit())
    (project.folder / "shift").write_text("0.005")
    assert current_id(project.submit()) != before
    assert "is not what was last sampled" in capsys.readouterr().err
    (project.folder / "shift").write_text("0")
    assert current_id(project.submit()) == before
    assert project.last_attempt()["draws"] == 0


@pytest.mark.parametrize("harm", ["lost", "altered"])
def test_a_harmed_model_is_never_run_and_is_made_again(project, capsys, harm):
    first, file = project.submit(), stored_model(project)
    content = file.read_bytes()
    file.unlink() if harm == "lost" else file.write_bytes(content.replace(b"raycert", b"another"))
    with pytest.raises(InputError, match="is lost or altered"):
        raycert.load(project.output)
    assert command("verify", project.output).exit_code == 2

    assert counts(project.submit()) == counts(first)
    assert "is lost or altered" in capsys.readouterr().err
    assert (file.read_bytes(), project.last_attempt()["draws"]) == (content, 0)


def test_a_lost_model_is_made_again_where_the_subset_gave_up_only_some_of_its_examples(tmp_path):
    project = int8_project(tmp_path, 40, limit=38)
    first = project.submit()
    assert len(certified(first)) == 37
    stored_model(project).unlink()
    assert current_id(project.submit()) == current_id(first)
    assert project.last_attempt()["draws"] == 0


def test_two_calibrations_in_one_folder_keep_their_votes_apart(tmp_path):
    """As when two drivers write to an object store at once."""
    ours, theirs = int8_project(tmp_path / "a", limit=20), int8_project(tmp_path / "b", limit=60)
    our_run, their_run = ours.submit(), theirs.submit()
    assert current_id(our_run) != current_id(their_run)
    for folder in ("int8", "votes"):
        shutil.copytree(theirs.output / folder, ours.output / folder, dirs_exist_ok=True)
    merged = ours.submit()
    assert merged.certificates == our_run.certificates
    assert ours.last_attempt()["draws"] == 0


def test_a_lost_manifest_loses_no_vote(project):
    project.submit()
    (project.output / "run.json").unlink()
    project.submit()
    assert project.last_attempt()["draws"] == 0


def test_the_saved_file_votes_alike_as_a_sweeps_model_and_in_a_bare_runtime(project):
    run, file = project.submit(), project.folder / "shipped.onnx"
    smoothed = raycert.load(project.output)
    smoothed.save_onnx(file)
    assert file.read_bytes() == stored_model(project).read_bytes()

    # Points so near the boundary that float32 votes otherwise on many.
    x = np.random.default_rng(0).uniform(-1, 1, (500, 4))
    x = np.float32(x - np.outer(x @ W, W) / np.dot(W, W) + 1e-4 * np.array(W))
    bare = onnxruntime.InferenceSession(file).run(None, {"input": x})[0].argmax(1)
    served = smoothed._base.sampler((4,)).classify(torch.from_numpy(x))
    assert served.tolist() == bare.tolist()
    assert 0.2 < bare.mean() < 0.8

    project.sweep["models"] = {"linear": {"build": "shipped.onnx"}}
    again = project.submit(output="shipped")
    assert [row | {"cell_id": 0} for row in counts(again)] == [
        row | {"cell_id": 0} for row in counts(run)
    ]
    with pytest.raises(InputError, match="only an int8 model"):
        raycert.load(project.output).save_onnx(file)


def test_a_loaded_model_is_not_evaluated_on_what_it_was_calibrated_on(project):
    project.submit()
    run = raycert.load(project.output).evaluate((project.x, project.y), [0], n=100)
    assert certified(run) == set(range(100)) - held_out(project)
    assert run.cells["precision"].to_pylist() == ["int8"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("opset", [11, 20])
def test_an_onnx_file_for_one_batch_size_is_made_int8_behind_its_normaliser(project, opset):
    namespace = {"__file__": str(project.folder / "model.py")}
    exec(TWO_LAYERS, namespace)
    file = project.folder / "net.onnx"
    example = (torch.zeros(1, 4),)
    torch.onnx.export(namespace["build"](list(W)), example, file, opset_version=opset, dynamo=False)
    normalize = {"mean": [0.5, 0, 0, 0], "std": 2}
    project.sweep["models"] = {"m": {"build": "net.onnx", "normalize": normalize}}
    project.sweep["models"]["m"]["precision"] = "int8"
    project.submit()
    logits = onnxruntime.InferenceSession(stored_model(project)).run(None, {"input": project.x})[0]
    np.testing.assert_allclose(logits[:, 1], (project.x @ W - 0.5) / 2, atol=0.03)
    assert not np.allclose(logits[:, 1], (project.x @ W - 0.5) / 2, atol=1e-4)


def test_a_model_that_cannot_be_int8_fails_alone_and_costs_no_example(tmp_path):
    project = Project(tmp_path)
    entry = project.sweep["models"]["linear"]
    run = project.submit(models={"small": entry | {"precision": "int8"}})
    [failure] = run.failures.to_pylist()
    assert (failure["model"], len(certified(run))) == ("small", 12)
    assert "cannot be made int8" in failure["reason"]


def test_a_verdict_names_the_int8_model(project):
    project.submit()
    result = command("check", project.output, "--norm", "l2", "--radius", 0, "--min-accuracy", 0.2)
    assert result.exit_code == 0, result.output
    assert f"int8 model sha256 {stored_model(project).stem[:12]}" in " ".join(result.output.split())


def test_a_probe_shows_every_precision_and_writes_nothing(project):
    result = command("plan", project.file, "--probe")
    table = result.output.partition("Precisions")[2].splitlines()
    rows = {words[-1]: line for line in table if (words := line[:17].split())}
    assert rows.keys() >= {"float32", "bfloat16", "float16", "int8"}, result.output
    share = float(rows["int8"].partition("%")[0].split()[-1])
    assert 0 < share < 2
    assert "The first submit calibrates int8" in result.output
    assert (result.exit_code, project.output.exists()) == (0, False)


def test_a_nan_before_the_integers_fails_its_example_alone(project):
    source = TWO_LAYERS.replace(
        "    return model",
        "    model.register_forward_pre_hook(lambda _, x: (x[0] + 50).sqrt() ** 2 - 50)\n"
        "    return model",
    )
    (project.folder / "model.py").write_text(source)
    project.x[7, 0] = -49
    project.save_data(project.x, project.y)
    run = project.submit(sampling={"n": 1000})
    [failure] = run.failures.to_pylist()
    assert (failure["example"], certified(run)) == (7, set(range(20)) - {7})
    assert "non-finite logits" in failure["reason"]


def test_without_its_extra_it_says_what_to_install(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"pip install 'raycert\[onnx\]'"):
        project.submit()


def test_a_stored_run_keeps_its_model_and_its_votes(tmp_path, monkeypatch):
    """Never regenerate this fixture: it stands for users' runs, under later libraries."""
    folder = shutil.copytree(ROOT / "tests/store/int8", tmp_path / "int8")
    run, sweep = folder / "run", folder / "sweep.yaml"
    stored = counts(raycert.open_run(run))
    assert command("verify", run, "--all", "--sweep", sweep).exit_code == 0
    monkeypatch.delattr("torch.onnx.export")
    assert counts(raycert.submit(sweep, inline=True)) == stored
    assert json.loads(max(run.glob("attempts/*")).read_text())["draws"] == 0
    shutil.rmtree(run / "votes")
    assert counts(raycert.submit(sweep, inline=True)) == stored


def test_an_attack_is_judged_by_the_stored_model(project):
    project.submit()
    assert command("attack", project.output, "--examples", 2).exit_code == 0
    stored_model(project).unlink()
    assert "is lost or altered" in command("attack", project.output, "--examples", 2).output

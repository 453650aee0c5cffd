import re
import shutil

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.runs import raycert

pytestmark = pytest.mark.slow

# Class 1 wins where the first feature passes 0.5, so an example's true radius is its distance.
MODEL = """
import torch

class Threshold(torch.nn.Module):
    def forward(self, x):
        return torch.stack([0.5 - x[:, 0], x[:, 0] - 0.5], 1)
"""
SWEEP = """
output: run
dataset: {path: data.npz}
models: {edge: {build: "model.py:Threshold"}}
noise: [{measure: gaussian, sigma: 0.2}, {measure: uniform_linf, r: 0.6}]
sampling: {n: 2000}
certify: {radii: {l1: [0, 0.1, 0.2, 0.3, 0.4], linf: 0.01}}
"""
FIRST = np.array([0.05, 0.15, 0.25, 0.35, 0.45, 0.65, 0.75, 0.85, 0.95, 0.9], np.float32)
LABELS = np.array([0, 0, 0, 0, 0, 1, 1, 1, 1, 0])  # the model has the last one wrong


def write_data(folder, first=FIRST):
    np.savez(folder / "data.npz", x=np.stack([first, first * 0, first * 0 + 1], 1), y=LABELS)


def submitted(folder, model=MODEL, sweep=SWEEP):
    write_data(folder)
    (folder / "model.py").write_text(model)
    (folder / "sweep.yaml").write_text(sweep)
    assert raycert("submit", folder / "sweep.yaml", "--inline").exit_code == 0
    return folder / "run"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return submitted(tmp_path_factory.mktemp("original"))


@pytest.fixture
def run(original, tmp_path):
    """A copy of the project. Its run still names the files of the original."""
    return shutil.copytree(original.parent, tmp_path / "copy") / "run"


def inflate(run, factor, examples=None):
    """As a user's own script would: through pandas, which drops the files' metadata."""
    for file in (run / "certificates").iterdir():
        table = pq.read_table(file).to_pandas()
        table.loc[table.example.isin(examples or table.example), "radius"] *= factor
        table.to_parquet(file)


def rows(output, name):
    return [
        [float(v) for v in line.split()] for line in re.findall(rf"{name} +([\d. ]+)\n", output)
    ]


def test_both_accuracies_are_shown_and_the_attack_finds_the_true_one(original):
    result = raycert("attack", original, "--norm", "L1")
    assert result.exit_code == 0
    assert rows(result.stdout, "under attack") == [[90, 80, 60, 40, 20]] * 2
    table = pq.read_table(original / "accuracy").filter(pc.field("norm") == "l1").to_pandas()
    best = table.groupby(["measure", "radius"]).certified.max().to_numpy().reshape(2, 5)
    assert rows(result.stdout, "certified") == (10 * best).tolist()
    stored = pq.read_table(original / "certificates").to_pandas().query("norm == 'l1' & radius > 0")
    attacked = len(stored.groupby(["cell_id", "example"]))
    assert f"Broke 0 of {attacked} certificates, no more than alpha=0.001" in result.stdout


def test_inflated_radii_in_the_stored_table_fail(run):
    inflate(run, 1.5)
    result = raycert("attack", run, "--measure", "gaussian", "--steps", 3)
    assert result.exit_code == 1
    assert "FAILED" in result.stdout
    assert "example 0, l1 radius" in result.stdout


@pytest.mark.parametrize(("examples", "exit_code"), [([1], 0), ([1, 9], 1)])
def test_an_example_counts_once_and_so_does_a_wrong_prediction(run, examples, exit_code):
    assert 1 - (1 - 0.0011) ** 10 > 0.01  # so one broken example of ten is explained
    inflate(run, 2, examples)
    result = raycert("attack", run, "--measure", "gaussian", "--steps", 3)
    assert result.exit_code == exit_code
    assert f"broke {len(examples)} of 10 examples, where alpha explains up to 1" in result.stdout


def test_an_infinite_radius_is_broken(run):
    inflate(run, np.inf)
    assert raycert("attack", run, "--examples", 3, "--steps", 3).exit_code == 1


def test_a_run_that_has_moved_needs_its_sweep(tmp_path):
    (tmp_path / "here").mkdir()
    moved = submitted(tmp_path / "here").parent.rename(tmp_path / "there")
    refused = raycert("attack", moved / "run")
    assert refused.exit_code == 2
    assert "--sweep FILE" in refused.stderr
    again = raycert("attack", moved / "run", "--sweep", moved / "sweep.yaml", "--examples", 2)
    assert again.exit_code == 0
    assert "2 of 10 examples" in again.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda at: (at / "model.py").write_text(MODEL.replace("0.5", "0.4")), "code or settings"),
        (lambda at: (at / "sweep.yaml").write_text(SWEEP.replace("0.6", "0.7")), "or settings"),
        (lambda at: write_data(at, FIRST * 0.99), "example 0 is not what the run certified"),
    ],
)
def test_another_model_or_other_data_is_refused(run, change, message):
    change(run.parent)
    result = raycert("attack", run, "--sweep", run.parent / "sweep.yaml")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_missing_table_is_not_a_pass(run):
    shutil.rmtree(run / "certificates")
    result = raycert("attack", run)
    assert result.exit_code == 2
    assert "'raycert certify' writes it again" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--norm", "l2"], "no norm 'l2'"),
        (["--norm", "two"], "is not a norm"),
        (["--model", "egde"], "did you mean 'edge'?"),
        (["--measure", "laplace"], "use one of gaussian, uniform_linf"),
        (["--examples", "0"], "--examples"),
    ],
)
def test_flags_that_match_nothing_are_refused(original, flags, message):
    result = raycert("attack", original, *flags)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("ending", "message"),
    [(".detach()", "needs the model's gradients"), (".sign()", "every gradient was zero")],
)
def test_a_model_that_hides_its_gradients_does_not_pass(tmp_path, ending, message):
    result = raycert("attack", submitted(tmp_path, MODEL.rstrip() + ending), "--examples", 2)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_help_warns_that_code_runs():
    assert "EXECUTES THE CODE" in " ".join(raycert("attack", "--help").stdout.split())

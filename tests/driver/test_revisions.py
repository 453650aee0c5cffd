"""Stored votes count only for the classifier that drew them, and for it they always do."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raycert
from raycert.sampling.worker import Worker
from raycert.work import Unit
from tests.projects import LINEAR, Project, counts
from tests.runs import raycert as command

pytestmark = pytest.mark.slow

# A hard vote on temperatures, which the four fixed probe inputs in [0, 1] never reach.
FEVER = """
import json, pathlib, torch

class Fever(torch.nn.Module):
    def __init__(self, file="limit.json"):
        super().__init__()
        self.low, self.high = json.loads((pathlib.Path(__file__).parent / file).read_text())

    def forward(self, x):
        fever = ((x[:, 0] > self.low) & (x[:, 0] < self.high)).float()
        return torch.stack([1 - fever, fever], 1)
"""


class Clinic(Project):
    def __init__(self, folder, **model):
        super().__init__(folder, model=FEVER)
        self.save_data(np.linspace(38, 44, 100, dtype="f4")[:, None], np.ones(100, int))
        self.sweep["models"] = {"fever": {"build": "model.py:Fever", **model}}
        self.set_limits(38)

    def set_limits(self, low, high=99, end=""):
        (self.folder / "limit.json").write_text(json.dumps([low, high]) + end)
        return self

    def from_scratch(self):
        """The accuracy that the model gets in a run that has never seen another."""
        fresh = self.submit(output="fresh").accuracy["certified"]
        shutil.rmtree(self.output)
        self.change(output="run")
        return fresh

    def pretend_device(self, name):
        for file in self.output.glob("votes/*.parquet"):
            votes = pq.read_table(file)
            place = votes.schema.get_field_index("device")
            pq.write_table(votes.set_column(place, "device", pa.repeat(name, len(votes))), file)


def told(capsys):
    return " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
@pytest.mark.parametrize("limits", [(38.05, 99), (38, 43.9)], ids=["slightly", "on two examples"])
def test_a_file_that_nobody_named_is_caught_by_replay(tmp_path, capsys, scheme, limits):
    clinic = Clinic(tmp_path).change(sampling={"scheme": scheme})
    before = clinic.submit()
    after = clinic.set_limits(*limits).submit()
    assert "no longer repeats its stored votes (on example" in (said := told(capsys))
    assert "sampling starts again" in said
    assert after.accuracy["certified"] == clinic.from_scratch()
    assert after.accuracy["cell_id"][0] != before.accuracy["cell_id"][0]

    assert clinic.set_limits(38).submit().accuracy == before.accuracy
    assert clinic.last_attempt()["draws"] == 0
    assert "count again" in told(capsys)


@pytest.mark.parametrize("model", [{"files": "limit.json"}, {"args": {"file": "limit.json"}}])
def test_a_named_file_is_held_to_its_hash(tmp_path, capsys, model):
    clinic = Clinic(tmp_path, **model)
    clinic.submit()
    clinic.set_limits(38, end="\n")  # no vote could show this
    assert "100 |" not in command("plan", clinic.file).stdout
    clinic.submit()
    assert "limit.json changed" in told(capsys)
    assert clinic.last_attempt()["draws"] == 100 * 320


@pytest.mark.parametrize(("offset", "precision"), [(2000, "float32"), (0, "bfloat16")])
def test_a_small_change_to_large_values_is_not_taken_for_rounding(tmp_path, offset, precision):
    clinic = Clinic(tmp_path, precision=precision).set_limits(offset + 38, 9999)
    clinic.save_data(clinic.x + offset, clinic.y)
    before = clinic.submit(dataset={"bounds": [0, 9999]}).cells["cell_id"]
    assert clinic.set_limits(offset + 38.15, 9999).submit().cells["cell_id"] != before


def test_a_file_that_the_builder_writes_is_no_part_of_the_model(tmp_path):
    logging = "\ndef logged(w, log):\n    open(log, 'a').write('built\\n')\n    return build(w)\n"
    project = Project(tmp_path, model=LINEAR + logging)
    args = {"w": [1.0, 0.0, 0.0, 0.0], "log": str(tmp_path / "log.txt")}
    project.change(models={"linear": {"build": "model.py:logged", "args": args}})
    for _ in range(3):
        project.submit()
    assert project.stored_rows() == 2 * 12


def test_files_may_not_take_in_the_run_itself(tmp_path):
    with pytest.raises(raycert.InputError, match="files"):
        Clinic(tmp_path, files=".").submit()


def test_naming_a_file_and_moving_the_project_lose_no_vote(tmp_path):
    before = counts(Clinic(tmp_path / "here").submit())
    shutil.move(tmp_path / "here", tmp_path / "there")
    clinic = Clinic(tmp_path / "there", files=["limit.json"])
    assert counts(clinic.submit(resources={"batch_size": 7, "cpus_per_worker": 2})) == before
    assert clinic.last_attempt()["replayed_draws"] > 0


def test_a_failed_build_does_not_bless_a_changed_file(tmp_path, capsys):
    clinic = Clinic(tmp_path, files="limit.json")
    clinic.submit()
    clinic.set_limits(38, end="broken")
    with pytest.raises(raycert.InputError):
        clinic.submit()
    clinic.set_limits(38, end="\n").submit()
    assert "limit.json changed" in told(capsys)


def test_votes_of_examples_outside_the_subset_are_not_mixed_with_another_models(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.submit(dataset={"start": 0, "stop": 50})
    clinic.set_limits(39).submit(dataset={"start": 50, "stop": 100})
    assert clinic.submit(dataset={"start": 0}).accuracy["certified"] == clinic.from_scratch()


def test_votes_of_another_device_are_tested_against_fresh_draws(tmp_path):
    clinic = Clinic(tmp_path).change(sampling={"n": 5000})
    before = counts(clinic.submit())
    clinic.pretend_device("NVIDIA H100")
    assert counts(clinic.submit()) == before
    assert clinic.set_limits(38.2).submit().accuracy["certified"] == clinic.from_scratch()


@pytest.mark.parametrize("model", [{}, {"files": "limit.json"}], ids=["unnamed", "named"])
def test_a_worker_that_builds_another_model_adds_no_vote(tmp_path, monkeypatch, model):
    clinic, run = Clinic(tmp_path, **model), Worker.run

    def on_a_new_worker(worker, job):
        if isinstance(job, Unit):
            clinic.set_limits(40)
            worker = Worker("cpu", None)
        return run(worker, job)

    monkeypatch.setattr(Worker, "run", on_a_new_worker)
    with pytest.raises(raycert.InputError, match="when the run was planned"):
        clinic.submit()
    assert clinic.stored_rows() == 0


def test_replay_takes_a_small_share_of_a_long_runs_draws(tmp_path, monkeypatch):
    monkeypatch.setattr("raycert.driver.replays.FREE_SECONDS", 0)
    clinic = Clinic(tmp_path).change(sampling={"n": 2000})
    clinic.submit()
    stored = clinic.last_attempt()["draws"]
    clinic.submit()
    assert 0.01 * stored < clinic.last_attempt()["replayed_draws"] <= 0.04 * stored

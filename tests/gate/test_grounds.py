"""A verdict says what it rests on, and there is none where that is not what the user means."""

import hashlib
import shutil

import numpy as np
import pyarrow.parquet as pq
import torch

from tests.gate.test_check import FAIL, PASS, UNDECIDED, check
from tests.projects import Project
from tests.runs import Chosen, make_run, raycert


def constant_model(project, winner):
    weights = {"weight": torch.zeros(2, 4), "bias": torch.eye(2)[winner]}
    torch.save(weights, project.folder / "w.pt")
    args = {"in_features": 4, "out_features": 2}
    model = {"build": "torch.nn:Linear", "args": args, "weights": "w.pt", "normalize": "none"}
    project.sweep["models"] = {"constant": model}
    return hashlib.sha256((project.folder / "w.pt").read_bytes()).hexdigest()


def test_a_verdict_names_the_weights_the_submit_and_the_data(tmp_path):
    project = Project(tmp_path, examples=60)
    sha256 = constant_model(project, 0)
    project.submit(dataset={"every": 2})
    for goal in (0.1, 0.5, 0.99):
        line = check(project.output, goal, radius=0).stdout.splitlines()[0]
        assert f"the submit of {project.last_attempt()['started']}" in line
        assert f"weights sha256 {sha256[:12]}" in line
        assert "30 examples of the 60 in 1 file" in line

    constant_model(project, 1)
    assert "w.pt has changed since that submit" in check(project.output, 0.1, radius=0).stdout


def test_the_head_of_sorted_data_gets_no_verdict_and_a_sample_does(tmp_path):
    project = Project(tmp_path, examples=240)
    project.save_data(project.x, np.arange(240) // 120)
    constant_model(project, 0)
    project.change(dataset={"stop": 100})
    steps = ("plan", project.file), ("submit", project.file, "--inline"), ("report", project.output)
    assert all("'sample" in raycert(*step).output for step in steps)
    assert check(project.output, 0.9, radius=0).exit_code == UNDECIDED

    project.submit(dataset={"stop": 240, "sample": 100})
    assert check(project.output, 0.9, radius=0).exit_code == FAIL
    assert check(project.output, 0.3, radius=0).exit_code == PASS


def test_copies_of_an_image_are_one_piece_of_evidence(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "model.py").write_text(
        "import torch\ndef build(w):\n"
        "    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.ConstantPad1d((1, 0), 99))"
    )
    images = np.random.default_rng(0).integers(0, 255, (20, 16, 16, 3), "uint8")
    del project.sweep["dataset"]["bounds"]
    for repeats in (1, 5):
        project.save_data(images.repeat(repeats, 0), np.zeros(20 * repeats, int))
        project.submit(sampling={"n": 50})
        # 20 of 20 establish 86%, and 100 of 100 would establish 97%.
        verdicts = [check(project.output, goal, radius=0).exit_code for goal in (0.85, 0.9)]
        assert verdicts == [PASS, UNDECIDED]

    # A log cannot say which examples are the copies.
    (tmp_path / "log.tsv").write_text(raycert("export", project.output).stdout)
    assert raycert("import", tmp_path / "log.tsv", "--output", tmp_path / "imported").exit_code == 0
    assert check(tmp_path / "imported", 0.5, radius=0).exit_code == UNDECIDED


def test_the_best_certificate_passes_what_only_one_of_them_reaches(tmp_path):
    make_run(tmp_path, Chosen([1] * 100))  # tv ends at 0.67, and Neyman-Pearson at 1.23
    default = check(tmp_path, 0.9, radius=1)
    assert (default.exit_code, "--certificate best" in default.stdout) == (FAIL, True)
    assert check(tmp_path, 0.9, "--certificate", "best", radius=1).exit_code == PASS
    beyond = check(tmp_path, 0.9, radius=1.25)
    assert (beyond.exit_code, "--certificate best" in beyond.stdout) == (FAIL, False)


def test_the_best_radius_is_the_largest_of_the_sweeps_certificates(tmp_path):
    shares = np.linspace(0.55, 1, 30).tolist()
    before = make_run(tmp_path, Chosen(shares), certificates=["tv", "kl"]).certificates
    tv, kl = before["radius"].to_numpy().reshape(2, -1)
    assert (tv > kl).any()
    assert (kl > tv).any()
    raycert("certify", tmp_path, "--certificate", "best")
    assert (pq.read_table(tmp_path / "certificates")["radius"] == np.maximum(tv, kl)).all()


def test_votes_copied_into_a_run_leave_it_undecided_until_a_submit_has_checked_them(tmp_path):
    ours, theirs = Project(tmp_path / "ours", 60), Project(tmp_path / "theirs", 60)
    ours.submit(dataset={"every": 2}), theirs.submit()
    assert check(ours.output, 0.5, radius=0).exit_code == PASS
    shutil.copytree(theirs.output / "votes", ours.output / "votes", dirs_exist_ok=True)
    found = check(ours.output, 0.5, radius=0)
    assert (found.exit_code, "did not check" in found.stdout) == (UNDECIDED, True)
    ours.submit()
    assert check(ours.output, 0.5, radius=0).exit_code == PASS


def test_a_verdict_warns_of_an_edited_sweep_and_of_a_copied_run(tmp_path):
    project = Project(tmp_path, 60)
    project.submit()
    assert "WARNING" not in check(project.output, 0.5, radius=0).stdout
    copy = shutil.copytree(project.output, tmp_path / "copy")
    assert f"was made as {project.output}" in check(copy, 0.5, radius=0).stdout
    project.change(sampling={"n": 400})
    assert "sweep.yaml has changed since" in check(project.output, 0.5, radius=0).stdout

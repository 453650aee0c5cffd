"""A submit that does not take the run over leaves no PASS behind."""

import json

import pytest

import raycert
from raycert.driver import submit as driver
from tests.projects import Project
from tests.runs import raycert as command

PASS, REFUSED, UNDECIDED = 0, 2, 3


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, examples=40)
    project.submit()
    assert check(project).exit_code == PASS
    return project


def check(project):
    return command("check", project.output, "--norm", "l2", "--radius", 0, "--min-accuracy", 0.5)


@pytest.mark.parametrize(
    ("old", "new", "flags"),
    [
        ("data.npz", "mistyped.npz", ["--inline"]),
        ('"sigma"', '"sgima"', ["--inline"]),
        ('"noise": [', '"noise": [[', ["--inline"]),
        ('"bounds": [\n   -100', '"bounds": [\n   99', ["--inline"]),
        ("", "", ["--inline", "--address", "auto"]),
        ("", "", ["--detach"]),
    ],
    ids=["absent file", "unknown key", "broken YAML", "bad data", "two places", "idle flag"],
)
def test_the_gate_is_undecided_until_a_submit_succeeds(project, old, new, flags):
    project.file.write_text(project.file.read_text().replace(old, new))
    assert command("submit", project.file, *flags).exit_code == REFUSED
    verdict = check(project)
    assert (verdict.exit_code, "was refused" in verdict.stdout) == (UNDECIDED, True)
    assert "OUTDATED" in command("report", project.output).output
    [pending] = json.loads(command("status", project.output, "--json").stdout)["pending"]
    assert pending["refusal"]

    project.submit()
    assert (check(project).exit_code, project.last_attempt()["draws"]) == (PASS, 0)


def test_a_refusal_in_python_counts_too(project):
    with pytest.raises(raycert.InputError):
        project.submit(sampling={"n": "many"})
    assert check(project).exit_code == UNDECIDED


def test_a_submit_that_is_stopped_while_it_starts_leaves_no_pass(project, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(driver, "make_plan", interrupt)
    with pytest.raises(KeyboardInterrupt):
        project.submit()
    assert check(project).exit_code == UNDECIDED


def test_a_refused_first_submit_makes_no_folder(tmp_path):
    project = Project(tmp_path).change(dataset={"path": "mistyped.npz"})
    assert command("submit", project.file, "--inline").exit_code == REFUSED
    assert not project.output.exists()

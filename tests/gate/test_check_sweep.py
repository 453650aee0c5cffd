"""`raycert check SWEEP` samples until there is a verdict, which nothing later changes."""

import json
from contextlib import suppress
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest

import raycert as api
from raycert.analysis.results import read_results
from raycert.driver import advice, cell_jobs
from raycert.errors import InputError
from raycert.report.report import Selection
from raycert.store.store import Store
from tests.gate.simulation import SimulatedProject
from tests.gate.test_check import FAIL, PASS, REFUSED, UNDECIDED, check
from tests.gate.test_grounds import constant_model
from tests.projects import Project, counts
from tests.runs import raycert

FIGURES = "verdict", "examples_used", "certified", "low", "high"


def figures(signed):
    return [[found[name] for name in FIGURES] for found in signed["findings"]]


def of_run(project, goal, *flags, **question):
    return json.loads(check(project.output, goal, "--json", *flags, **question).stdout)


def sampled_examples(project):
    return set(read_results(project.output).votes["example"].to_pylist())


def test_it_samples_the_first_look_that_gives_a_verdict_and_no_other_example(tmp_path):
    project = SimulatedProject(tmp_path, [1.0] * 160 + [0.0] * 40)
    (found,) = project.check(0.68, workers=8)["findings"]
    order = project.order[: found["examples_used"]]
    assert (found["verdict"], found["examples"]) == ("PASS", 200)
    assert 26 < len(order) < 200
    assert sampled_examples(project) == set(order)
    assert found["certified"] == np.sum(order < 160)
    assert project.pool.passes == read_results(project.output).current[0].draws


def test_a_kill_other_workers_and_a_second_run_leave_the_verdict_as_it_is(tmp_path):
    shares = np.random.default_rng(0).beta(4, 0.4, 100).tolist()
    straight, broken = (SimulatedProject(tmp_path / name, shares) for name in "ab")
    signed = straight.check(0.5)
    assert signed["verdict"] == "PASS"

    with pytest.raises(KeyboardInterrupt):
        broken.check(0.5, workers=5, limit=straight.pool.passes // 2)
    killed = check(broken.output, 0.5)
    assert killed.exit_code == UNDECIDED
    assert "the next look waits for" in killed.stdout
    assert figures(broken.check(0.5, workers=3)) == figures(signed)
    assert figures(broken.check(0.5)) == figures(signed) == figures(of_run(broken, 0.5))
    assert broken.pool.passes == 0


def test_votes_for_other_radii_change_no_verdict(tmp_path):
    """An example that starts badly is given up at 0.5, and certified there by sampling for 0."""
    project = SimulatedProject(tmp_path, [0.9] * 40, radii=(0, 0.5), n=1000)
    project.shares = [0.6] * 40
    signed = project.check(0.5)
    assert signed["verdict"] == "FAIL"
    project.shares = [1.0] * 40
    project.change(certify={"radii": {"l2": np.arange(0, 0.51, 0.05).round(2).tolist()}})
    table = project.sample().accuracy.to_pylist()
    assert table[-1]["radius"] == 0.5
    assert table[-1]["certified"] > 40 - signed["findings"][0]["examples_used"]
    assert figures(project.check(0.5)) == figures(signed) == figures(of_run(project, 0.5))


def test_checking_the_run_is_no_second_try_even_once_it_is_whole(tmp_path):
    """60 of 100 pass a minimum of 50.5% at one look, and not with the last look's half risk."""
    shares = [1.0] * 60 + [0.0] * 40
    ordinary, checked = (SimulatedProject(tmp_path / name, shares) for name in "ab")
    ordinary.sample()
    assert check(ordinary.output, 0.505).exit_code == PASS
    assert checked.check(0.505)["verdict"] == "UNDECIDED"
    assert checked.sample().complete
    assert check(checked.output, 0.505).exit_code == UNDECIDED
    assert check(checked.output, 0.505, radius=0.25).exit_code == PASS


@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
def test_checking_the_sweep_of_a_whole_run_is_no_second_try(tmp_path, scheme):
    project = SimulatedProject(tmp_path, [0.0] * 60, scheme=scheme)
    for example in project.order[:24]:  # a lucky first look
        project.shares[example] = 1.0
    project.sample()
    before = figures(of_run(project, 0.6))
    assert before[0][:3] == ["FAIL", 60, 24]
    assert figures(project.check(0.6)) == before == figures(of_run(project, 0.6))
    assert project.pool.passes == 0


def test_a_verdict_on_a_part_tells_the_count_of_all_once_it_is_known(tmp_path):
    project = SimulatedProject(tmp_path, [0.0] * 60)
    for example in project.order[:24]:
        project.shares[example] = 1.0
    assert project.check(0.6)["findings"][0]["certified_of_all"] is None
    project.sample()
    for goal, is_contradicted in (0.6, True), (0.3, False):
        (found,) = of_run(project, goal)["findings"]
        assert (found["verdict"], found["certified_of_all"]) == ("PASS", 24)
        assert "Of all 60, 24 (40.0%) are certified." in found["why"]
        assert ("WARNING" in found["why"]) == is_contradicted


def interrupted_in_preflight(monkeypatch, submit):
    with monkeypatch.context() as patch:
        patch.setattr(advice, "reviewed", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            submit()


def test_a_label_that_the_model_lacks_stops_a_check_that_needs_no_vote(tmp_path, monkeypatch):
    project = SimulatedProject(tmp_path, [1.0] * 60)
    assert project.check(0.5)["verdict"] == "PASS"
    project.y[project.order[-3]] = 2
    project.save_data(project.x, project.y)
    assert set(project.order[:26]) == sampled_examples(project)  # a label moves its example
    interrupted_in_preflight(monkeypatch, partial(project.check, 0.5))
    assert "a label that the model lacks" in check(project.output, 0.5).stdout
    with pytest.raises(InputError, match="has label 2"):
        project.check(0.5)
    assert check(project.output, 0.5).exit_code == UNDECIDED


def test_a_failed_cell_stays_failed_until_it_has_passed_a_preflight(tmp_path, monkeypatch):
    project = SimulatedProject(tmp_path, [1.0] * 60)
    project.change(noise=[{"measure": "gaussian", "sigma": [0.5, 1.0]}])
    assert project.check(0.5)["verdict"] == "PASS"
    with monkeypatch.context() as patch:
        patch.setattr(cell_jobs, "label_mismatch", lambda *_: "broken")
        with suppress(InputError):
            project.sample()
    for stopped in (partial(project.check, 0.5), project.sample):
        interrupted_in_preflight(monkeypatch, stopped)
        assert len(read_results(project.output).failed_cells) == 2
    assert project.check(0.5, selection=Selection(scale=(0.5,)))["verdict"] == "PASS"
    assert check(project.output, 0.5, "--scale", 1).exit_code == UNDECIDED


def test_no_reader_takes_the_sampled_examples_for_all(tmp_path):
    project = SimulatedProject(tmp_path, [1.0] * 200)
    assert project.check(0.5)["findings"][0]["examples_used"] == 25
    run = api.open_run(project.output)
    assert not run.complete
    (row,) = run.accuracy.to_pylist()
    assert (row["examples"], row["certified_accuracy"], row["ci_high"]) == (200, 25 / 200, 1)
    assert "INCOMPLETE" in raycert("report", project.output).stdout
    status = json.loads(raycert("status", project.output, "--json").stdout)
    assert (status["complete"], status["last_attempt"]["outcome"]) == (False, "checked")
    assert check(project.output, 0.5, radius=0.25).exit_code == UNDECIDED
    raycert("export", project.output, "--output", tmp_path / "log.tsv")
    raycert("import", tmp_path / "log.tsv", "--output", tmp_path / "imported")
    assert check(tmp_path / "imported", 0.5).exit_code == UNDECIDED


def test_an_example_that_fails_counts_against_each_verdict_and_holds_none_up(tmp_path):
    project = SimulatedProject(tmp_path, [1.0] * 200)
    project.shares[project.order[0]] = None
    signed = project.check(0.5)
    assert figures(signed)[0][:3] == ["PASS", 25, 24]
    assert "no result (1)" in signed["findings"][0]["why"]
    assert figures(of_run(project, 0.5)) == figures(signed)


def test_copies_are_one_piece_of_evidence(tmp_path):
    project = SimulatedProject(tmp_path, [1.0] * 60)
    x = np.random.default_rng(0).random((6, 64), np.float32)
    project.save_data(x.repeat(10, axis=0), project.y)
    assert project.check(0.7)["verdict"] == "UNDECIDED"
    assert project.check(0.2)["verdict"] == "PASS"


def test_a_rule_from_a_later_release_is_refused(tmp_path):
    project = SimulatedProject(tmp_path, [1.0] * 20)
    project.check(0.5)
    manifest = project.output / "run.json"
    manifest.write_text(manifest.read_text().replace('"rule": 1', '"rule": 2'))
    assert "upgrade" in check(project.output, 0.5).stderr


@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
def test_a_submit_continues_a_real_checks_votes(tmp_path, scheme):
    checked, plain = (Project(tmp_path / name, examples=40) for name in "ab")
    checked.change(sampling={"scheme": scheme, "n": 100})
    result = check(checked.file, 0.1, "--inline", radius=0.25)
    assert result.exit_code == PASS
    assert "of a random 26 of the 40 examples" in result.stdout
    assert counts(checked.submit()) == counts(plain.submit(sampling=checked.sweep["sampling"]))


def test_exact_certificates_get_no_allowance_for_alpha(tmp_path):
    project = Project(tmp_path, examples=20)
    project.save_data(np.ones((20, 4), np.float32) - np.eye(20, 4, dtype=np.float32), [0] * 20)
    constant_model(project, 0)
    project.change(
        dataset={"bounds": [0, 1]},
        noise=[{"measure": "split", "std": 0.5, "levels": 4}],
        certify={"alpha": 0.4},
    )
    signed = json.loads(check(project.file, 0.8, "--inline", "--json", norm="l1").stdout)
    assert figures(signed) == [["PASS", 20, 20, pytest.approx(0.05 ** (1 / 20)), 1]]


def test_each_chosen_cell_must_pass_and_the_others_are_not_sampled(tmp_path):
    project = Project(tmp_path, examples=30)
    flipped = {"build": "model.py:build", "args": {"w": [-1.0, 0, 0, 0]}}
    project.change(models={"flipped": flipped}, certify={"certificates": "tv"})
    assert check(project.file, 0.5, "--inline", "--model", "linear", radius=0).exit_code == PASS
    assert read_results(project.output).current[1].draws == 0
    result = check(project.file, 0.5, "--inline", radius=0)
    assert result.exit_code == FAIL
    assert "FAIL overall: 1 of 2 passed" in result.stdout


def test_a_changed_model_does_not_pass_on_its_former_votes(tmp_path):
    project = Project(tmp_path, examples=20)
    model = project.folder / "model.py"
    model.write_text(
        model.read_text().replace(", w])", ", w]) * int(open(__file__ + '.sign').read())")
    )
    for sign, verdict in [("1", PASS), ("-1", FAIL)]:
        (project.folder / "model.py.sign").write_text(sign)
        assert check(project.file, 0.5, "--inline", radius=0).exit_code == verdict


def test_a_skewed_subset_gets_no_verdict_and_costs_no_pass(tmp_path):
    project = SimulatedProject(tmp_path, [1.0] * 240)
    project.save_data(project.x, np.arange(240) // 120)
    assert project.change(dataset={"stop": 100}).check(0.5)["verdict"] == "UNDECIDED"
    assert project.pool.passes == 0


@pytest.mark.parametrize(
    "flags",
    [["--confidence", "1"], ["--radius", "1"], ["--unknown"], ["--address", "auto"]],
    ids=" ".join,
)
def test_a_refused_check_is_a_refused_submit(tmp_path, flags):
    project = SimulatedProject(tmp_path, [1.0] * 20)
    assert project.check(0.5)["verdict"] == "PASS"
    assert check(project.output, 0.5, "--inline").exit_code == REFUSED
    assert not read_results(project.output).pending
    assert check(project.file, 0.5, "--inline", *flags).exit_code == REFUSED
    assert check(project.output, 0.5).exit_code == UNDECIDED


def test_a_mishap_is_never_a_failure(tmp_path, monkeypatch):
    assert check(tmp_path / "absent.yaml", 0.5).exit_code == REFUSED
    project = Project(tmp_path, model="import sys\ndef build(w):\n    sys.exit(1)")
    assert check(project.file, 0.5, "--inline").exit_code == REFUSED

    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr(Store, "write_plan", full_disk)
    assert check(Project(tmp_path).file, 0.5, "--inline").exit_code == REFUSED


def test_noise_that_no_model_uses_is_pointed_out(tmp_path, capsys):
    project = SimulatedProject(tmp_path, [1.0] * 5)
    assert "top-level" not in raycert("plan", project.file).stdout
    project.sweep["models"]["linear"]["noise"] = project.sweep["noise"]
    project.change().sample()
    assert "the top-level 'noise' does nothing" in capsys.readouterr().err
    assert "top-level" in raycert("plan", project.file).stdout

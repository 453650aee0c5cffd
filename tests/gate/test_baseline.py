"""`check --baseline` gates on a drop in certified accuracy, example by example."""

import json

import pytest
from scipy import stats

from raycert.analysis.versions import VersionName
from raycert.cli import check_sweep
from raycert.errors import InputError
from raycert.gate import Baseline
from tests.gate.simulation import SimulatedProject
from tests.gate.test_check import FAIL, PASS, REFUSED, UNDECIDED
from tests.runs import Chosen, make_run, raycert

ASKED = {"certificates": "neyman_pearson", "radii": {"l2": [0.5]}}
TV = {"certificates": "tv"}


def against(run, baseline, drop, *flags):
    asked = "--norm", "l2", "--radius", 0.5, "--baseline", baseline, "--max-drop", drop
    return raycert("check", run, *asked, *flags)


@pytest.fixture
def old(tmp_path):
    make_run(tmp_path / "old", Chosen([1] * 60 + [0] * 40), **ASKED)
    return tmp_path / "old"


def test_the_verdict_turns_at_the_exact_bounds_on_gains_and_losses(tmp_path, old):
    new = tmp_path / "new"
    make_run(new, Chosen([0] * 30 + [1] * 35 + [0] * 35, model="next"), **ASKED)
    most = stats.beta.ppf(0.975, 31, 70) - stats.beta.ppf(0.025, 5, 96)
    least = stats.beta.ppf(0.025, 30, 71) - stats.beta.ppf(0.975, 6, 95)
    drops = most + 1e-6, most - 1e-6, least + 1e-6, least - 1e-6
    verdicts = [against(new, old, f"{100 * drop}%").exit_code for drop in drops]
    assert verdicts == [PASS, UNDECIDED, UNDECIDED, FAIL]
    assert "5 gained and 30 lost their certificate, of 100" in against(new, old, "50%").stdout


def test_with_a_minimum_too_both_must_pass(tmp_path, old):
    make_run(tmp_path / "new", Chosen([1] * 60 + [0] * 40), **ASKED)
    assert against(tmp_path / "new", old, "5%", "--min-accuracy", 0.4).exit_code == PASS
    result = against(tmp_path / "new", old, "5%", "--min-accuracy", 0.9, "--json")
    found = [(f["condition"], f["verdict"]) for f in json.loads(result.stdout)["findings"]]
    assert (result.exit_code, found) == (FAIL, [("min_accuracy", "FAIL"), ("max_drop", "PASS")])


def test_what_either_side_lacks_helps_neither_verdict(tmp_path, old):
    make_run(tmp_path / "half", Chosen([1] * 30 + [None] * 30 + [0] * 40), **ASKED)
    assert against(tmp_path / "half", old, 0.1).exit_code == UNDECIDED
    make_run(tmp_path / "worse", Chosen([1] * 30 + [0] * 70), **ASKED)
    assert against(tmp_path / "worse", old, 0.1).exit_code == FAIL
    assert against(tmp_path / "worse", tmp_path / "half", 0.1).exit_code == UNDECIDED


def test_a_baseline_that_stopped_for_other_radii_is_not_taken_for_a_weak_one(tmp_path):
    elsewhere = ASKED | {"radii": {"l2": [0]}}
    make_run(tmp_path / "old", Chosen([0.95] * 50, scheme="adaptive"), **elsewhere)
    make_run(tmp_path / "new", Chosen([0] * 50), **ASKED)
    assert against(tmp_path / "new", tmp_path / "old", 0.2).exit_code == UNDECIDED


@pytest.mark.parametrize(
    ("cell", "settings", "cause"),
    [
        ({"data": "other"}, {}, "inputs differ"),
        ({"first": 1}, {}, "same examples"),
        ({"record": {"feature_units": (2.0,) * 16}}, {}, "'units'"),
        ({"record": {"options": {"levels": 4}}}, {}, "'levels'"),
        ({"record": {"width": 1}}, {"within_bounds": True}, "within the data's bounds"),
    ],
)
def test_other_data_or_another_threat_is_refused(tmp_path, old, cell, settings, cause):
    make_run(tmp_path / "new", Chosen([1] * 100, **cell), **ASKED, **settings)
    result = against(tmp_path / "new", old, "50%")
    assert (result.exit_code, result.stdout) == (REFUSED, "")
    assert cause in result.stderr


def test_a_baseline_that_any_model_would_pass_is_refused(tmp_path, old):
    assert "the run itself" in against(old, f"{old}/", "50%").stderr
    make_run(tmp_path / "two", Chosen([1] * 100), Chosen([0] * 100, scale=1.0), **ASKED)
    assert "no cell of the baseline answers" in against(tmp_path / "two", old, "50%").stderr
    assert against(tmp_path / "two", old, "50%", "--scale", 0.5).exit_code == PASS
    make_run(tmp_path / "cube", Chosen([1] * 100, measure="uniform_linf"), **ASKED)
    vacuous = against(old, tmp_path / "cube", "50%", "--certificate", "kl")
    assert "certifies nothing under the baseline's noise" in vacuous.stderr


def test_a_sweep_is_sampled_until_its_drop_has_a_verdict(tmp_path):
    project = SimulatedProject(tmp_path, [1.0] * 100)
    project.sample()
    previous = Baseline(VersionName(str(project.output), "previous"), 0.1)
    project.sweep["models"]["linear"]["args"]["w"][1] = 1.0
    project.change().shares = [1.0, 0.0] * 50
    (found,) = project.check(None, baseline=previous)["findings"]
    assert (found["verdict"], found["gained"]) == ("FAIL", 0)
    assert found["examples_used"] < 100
    assert against(project.output, previous.name, 0.1).exit_code == FAIL


def test_sampling_ends_where_the_baselines_votes_do(tmp_path):
    old, new = (SimulatedProject(tmp_path / name, [1.0] * 100) for name in ("old", "new"))
    old.check(0.5)
    (found,) = new.check(None, baseline=Baseline(VersionName(str(old.output)), 0.01))["findings"]
    assert (found["verdict"], new.pool.passes) == ("UNDECIDED", old.pool.passes)
    assert "submit the baseline's sweep" in found["why"]


@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
def test_best_stands_for_the_same_theorems_on_both_sides(tmp_path, scheme):
    """At radius 0.5, neyman_pearson needs a share of 0.84, and tv one of 0.88."""
    cell = {"scheme": scheme, "n": 10_000}
    make_run(tmp_path / "old", Chosen([0.87] * 90 + [1] * 10, **cell), **ASKED | TV)
    make_run(tmp_path / "new", Chosen([0.8] * 50 + [0.865] * 40 + [1] * 10, **cell), **ASKED)
    best, named = (
        against(tmp_path / "new", tmp_path / "old", "2%", "--certificate", name).exit_code
        for name in ("best", "neyman_pearson")
    )
    assert best == named != PASS


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (Chosen([1] * 100, scale=0.1), "certifies no l2 radius past 0.24"),
        (Chosen([1] * 100, n=20), "certifies no l2 radius past 0.27"),
        (Chosen([0.7] * 100), "certifies no example"),
    ],
)
def test_a_baseline_with_nothing_to_lose_is_refused(tmp_path, cell, cause):
    make_run(tmp_path / "old", cell, **ASKED)
    make_run(tmp_path / "new", Chosen([0] * 100, model="next"), **ASKED)
    result = against(tmp_path / "new", tmp_path / "old", "10%")
    assert (result.exit_code, result.stdout) == (REFUSED, "")
    assert cause in result.stderr


def test_no_look_passes_before_the_baseline_has_a_certificate_to_lose(tmp_path):
    old, new = (SimulatedProject(tmp_path / n, [0.0] * 60, scheme="fixed", n=100) for n in "ab")
    name, second_look = VersionName(str(old.output)), old.order[30]
    old.shares[second_look] = None
    old.sample()
    assert new.check(None, baseline=Baseline(name, 0.2))["verdict"] == "UNDECIDED"
    old.shares[second_look] = 1.0
    old.sample()
    (found,) = json.loads(against(new.output, name, 0.2, "--json").stdout)["findings"]
    keys = "verdict", "examples_used", "certified", "baseline_certified"
    assert [found[key] for key in keys] == ["PASS", 40, 0, 1]
    assert "Of all 60, the model certifies 0, and the baseline 1." in found["why"]


@pytest.mark.parametrize("drop", ["1", "0.5", "1/4", "100%"])
def test_a_drop_that_may_be_meant_in_points_or_allows_anything_is_refused(tmp_path, old, drop):
    make_run(tmp_path / "new", Chosen([0] * 100), **ASKED)
    result = against(tmp_path / "new", old, drop)
    assert result.exit_code == REFUSED
    assert "--max-drop" in result.stderr


def test_a_job_takes_a_large_drop_as_it_is_handed_on(monkeypatch):
    checks = []
    monkeypatch.setattr(check_sweep, "run_as_job", checks.append)
    against("sweep.yaml", "/old", "30%", "--as-job")
    raycert("check", "sweep.yaml", *check_sweep._flags_of(checks[0]), "--as-job")
    assert [check.baseline.max_drop for check in checks] == [0.3, 0.3]


def test_a_retry_with_another_setting_is_not_held_to_its_own_votes(tmp_path):
    project = SimulatedProject(tmp_path, [1.0] * 20)
    good = project.sample().manifest.current[0].cell_id
    project.sweep["models"]["linear"]["args"]["w"][1] = 1.0
    project.change().shares = [1.0] + [0.0] * 19
    bad = project.sample().manifest.current[0].cell_id
    project.change(sampling={"n": 400})
    with pytest.raises(InputError, match=f"other models: [^@]*@{good}.$"):
        project.check(None, baseline=Baseline(VersionName(str(project.output), "previous"), 0.2))
    project.sample()
    assert against(project.output, f"{project.output}@previous", 0.2).exit_code == REFUSED
    results = [against(project.output, f"{project.output}@{tag}", 0.2) for tag in (good, bad)]
    said = [(result.exit_code, "SAME WEIGHTS" in result.stdout) for result in results]
    assert said == [(FAIL, False), (PASS, True)]

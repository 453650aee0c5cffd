from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from raycert.gate import Gate, Verdict
from raycert.report.report import Report
from raycert.store import schemas
from raycert.store.store import FAILURES
from tests.runs import Chosen, make_run, raycert

PASS, FAIL, REFUSED, UNDECIDED = 0, 1, 2, 3


def check(run, goal, *flags, norm="l2", radius=0.5):
    return raycert("check", run, "--norm", norm, "--radius", radius, "--min-accuracy", goal, *flags)


def test_the_verdict_turns_at_the_exact_bounds_with_alpha_taken_off(tmp_path):
    make_run(tmp_path, Chosen([1] * 60 + [0] * 40), certificates="neyman_pearson", alpha=0.05)
    low = (stats.beta.ppf(0.05, 60, 41) - 0.05) / 0.95
    high = stats.beta.ppf(0.95, 61, 40)
    goals = low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6
    assert [check(tmp_path, g).exit_code for g in goals] == [PASS, UNDECIDED, UNDECIDED, FAIL]
    assert check(tmp_path, low - 1e-6, "--confidence", "99%").exit_code == UNDECIDED
    said = check(tmp_path, "40%").stdout
    assert said.startswith("PASS: net, gaussian sigma=0.5, neyman_pearson.")
    assert "60 of 100 examples" in said
    assert "With 95% confidence, at least 48.7%" in said
    assert "alpha=0.05" in said


@pytest.mark.parametrize("goal", [0.05, 0.4, 0.8])
def test_a_model_just_under_the_goal_passes_at_most_one_time_in_twenty(tmp_path, goal):
    """Exactly, for a model whose every robust input is certified, and alpha of the others too."""
    alpha, size = 0.1, 120
    (curve,) = Report(
        [make_run(tmp_path, Chosen([1] * size), certificates="tv", alpha=alpha)]
    ).curves
    verdicts = np.array(
        [
            Gate(0.5, goal, 0.95).judge(replace(curve, radii=1.0 * (np.arange(size) < k))).verdict
            for k in range(size + 1)
        ]
    )
    counts = np.arange(size + 1)
    wrong_pass = stats.binom.pmf(counts, size, goal + alpha * (1 - goal))[verdicts == Verdict.PASS]
    wrong_fail = stats.binom.pmf(counts, size, goal)[verdicts == Verdict.FAIL]
    assert 0.01 < wrong_pass.sum() <= 0.05
    assert 0.01 < wrong_fail.sum() <= 0.05


def test_missing_examples_help_neither_verdict(tmp_path):
    make_run(tmp_path, Chosen([1] * 40 + [0] * 10 + [None] * 49 + ["a corrupt file"]))
    results = [check(tmp_path, goal) for goal in (0.25, 0.5, 0.85, 0.99)]
    assert [result.exit_code for result in results] == [PASS, UNDECIDED, UNDECIDED, FAIL]
    assert all("INCOMPLETE" in result.stdout for result in results)
    assert "a corrupt file" in results[0].stdout


def test_every_cell_must_pass_unless_one_is_chosen(tmp_path):
    make_run(tmp_path, Chosen([1] * 50, model="good"), Chosen([0] * 50, model="bad"))
    result = check(tmp_path, 0.5)
    assert result.exit_code == FAIL
    assert "FAIL overall: 2 of 4 passed" in result.stdout
    assert check(tmp_path, 0.5, "--model", "good").exit_code == PASS
    assert check(tmp_path, 0.5, "--model", "good", "--model", "goood").exit_code == REFUSED


def test_every_certificate_must_pass_unless_one_is_chosen(tmp_path):
    make_run(tmp_path, Chosen([1] * 50))
    result = check(tmp_path, 0.5, radius=1)
    assert result.exit_code == FAIL
    assert "out of reach: n=1,000 certifies at most 0.663" in result.stdout
    assert check(tmp_path, 0.5, "--certificate", "neyman_pearson", radius=1).exit_code == PASS


def test_any_norm_and_radius_is_answered_from_the_votes(tmp_path):
    make_run(tmp_path, Chosen([1] * 50, dim=16), certificates="neyman_pearson")
    limit = 0.5 * stats.norm.ppf(0.001 ** (1 / 1000)) / 4
    assert check(tmp_path, 0.5, norm="linf", radius=limit - 1e-6).exit_code == PASS
    assert check(tmp_path, 0.5, norm="linf", radius=limit + 1e-6).exit_code == FAIL
    assert check(tmp_path, 0.5, norm="Linf", radius="8/255").exit_code == PASS


def test_adaptive_votes_fail_only_where_sampling_stopped_for_the_question(tmp_path):
    cell = Chosen([1] * 20 + [0] * 30, scheme="adaptive")
    make_run(tmp_path, cell, certificates="neyman_pearson", radii={"l2": [0.5]})
    assert check(tmp_path, 0.9).exit_code == FAIL
    assert check(tmp_path, 0.2, radius=0.4).exit_code == PASS
    for result in (
        check(tmp_path, 0.9, radius=0.6),
        check(tmp_path, 0.9, norm="l1"),
        check(tmp_path, 0.9, "--certificate", "tv"),
        check(tmp_path, 0.9, "--alpha", "0.01"),
    ):
        assert result.exit_code == UNDECIDED
        assert "submit again" in result.stdout


def test_a_vacuous_certificate_says_why(tmp_path):
    make_run(tmp_path, Chosen([1] * 50, measure="uniform_l2"), certificates="kl")
    result = check(tmp_path, 0.5, radius=0)
    assert result.exit_code == FAIL
    assert "use tv" in result.stdout


@pytest.mark.parametrize(
    "flags",
    [
        ["--min-accuracy", "40"],
        ["--min-accuracy", "nan"],
        ["--min-accuracy", "0,4"],
        ["--radius", "-0.5"],
        ["--radius", "0,5"],
        ["--radius", "inf"],
        ["--confidence", "1"],
        ["--confidence", "0.05"],
        ["--norm", "l0"],
    ],
)
def test_a_mistake_is_no_verdict(tmp_path, flags):
    make_run(tmp_path, Chosen([1] * 50))
    result = check(tmp_path, 0.5, *flags)
    assert (result.exit_code, result.stdout) == (REFUSED, "")


def test_several_cells_share_the_risk_of_a_wrong_failure(tmp_path):
    cells = [Chosen([1] * 60 + [0] * 40, model=name) for name in "abcd"]
    make_run(tmp_path, *cells, certificates="neyman_pearson")
    high = stats.beta.ppf(1 - 0.05 / 4, 61, 40)
    assert [check(tmp_path, high + by).exit_code for by in (-1e-6, 1e-6)] == [UNDECIDED, FAIL]


def test_a_cell_that_the_latest_submit_refused_cannot_pass(tmp_path):
    results = make_run(tmp_path, Chosen([1] * 50))
    assert check(tmp_path, 0.5).exit_code == PASS
    failure = schemas.Failure(results.current[0].cell.cell_id, "net", None, "depends on the batch")
    results.store.write(FAILURES, schemas.from_rows([failure], schemas.FAILURES))
    assert check(tmp_path, 0.5).exit_code == UNDECIDED


def test_a_log_in_another_norm_is_not_passed_over(tmp_path):
    rows = "".join(f"{index}\t1\t1\t0.9\t1\t1.0\n" for index in range(50))
    for model, norm in (("a", "l2"), ("b", "l1")):
        (log := tmp_path / f"{model}.tsv").write_text(
            "idx\tlabel\tpredict\tradius\tcorrect\ttime\n" + rows
        )
        assert raycert("import", log, "--output", tmp_path / "run", "--norm", norm).exit_code == 0
    assert check(tmp_path / "run", 0.5).exit_code == REFUSED
    assert check(tmp_path / "run", 0.5, "--model", "a").exit_code == PASS


@pytest.mark.parametrize("again", [("--radius", 0.1), ("--norm", "l1"), ("--min-accuracy", 0.1)])
def test_a_second_question_never_silently_replaces_the_first(tmp_path, again):
    make_run(tmp_path, Chosen([1] * 100))
    result = check(tmp_path, 0.5, *again)
    assert result.exit_code == REFUSED
    assert f"{again[0]} is given twice" in result.stderr
    assert check(tmp_path, 0.5, "--certificate", "tv", "--certificate", "kl").exit_code == PASS


@pytest.mark.parametrize(
    ("files", "spoil"), [("votes/*", lambda f: f.write_text("")), ("plans/*", lambda f: f.unlink())]
)
def test_a_damaged_run_gets_no_verdict(tmp_path, files, spoil):
    make_run(tmp_path, Chosen([1] * 100))
    (file,) = tmp_path.glob(files)
    spoil(file)
    result = check(tmp_path, 0.5)
    assert (result.exit_code, result.stdout) == (REFUSED, "")
    assert f"{file} is " in result.stderr
    assert "submit" in result.stderr

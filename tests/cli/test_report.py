import csv
import io
import json
import re
import subprocess
import sys

import pytest
from scipy import stats

from raycert.cli.show import show_results
from tests.runs import Chosen, make_run, raycert, spread

NP = {"certificates": "neyman_pearson"}


def report(*arguments):
    result = raycert("report", *arguments, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def prose(text):
    return " ".join(text.split())


def radius_of(votes, n=1000, sigma=0.5):
    return sigma * stats.norm.ppf(stats.beta.ppf(0.001, votes, n - votes + 1))


def test_the_numbers_are_those_of_the_votes(tmp_path):
    make_run(tmp_path, Chosen([1, 0.9, 0.9, 0.5, 0]), radii={"l2": [0, 1, 2]}, **NP)
    rows = report(tmp_path)["accuracy"]
    assert [(row["certified"], row["out_of_reach"]) for row in rows] == [(3, 0), (1, 0), (0, 1)]
    interval = stats.binomtest(3, 5).proportion_ci()
    assert (rows[0]["ci_low"], rows[0]["ci_high"]) == pytest.approx(interval)
    assert rows[0]["abstention_rate"] == 1 / 5
    assert rows[0]["average_radius"] == pytest.approx((radius_of(1000) + 2 * radius_of(900)) / 5)
    assert rows[0]["radius_limit"] == pytest.approx(radius_of(1000))
    table = raycert("report", tmp_path, "--format", "markdown").stdout
    assert "| net | 60.0 [14.6, 94.8] | 20.0 [0.5, 71.7] | - |" in table
    assert "up to 0.1 points under the lower end" in table


@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
def test_the_report_agrees_with_the_stored_table(tmp_path, scheme):
    cells = (Chosen([*spread(30), None], measure=m, scheme=scheme) for m in ("gaussian", "laplace"))
    stored = make_run(tmp_path, *cells, radii={"l1": [0, 0.2, 0.6], "linf": [0.01]}).accuracy
    shared = [name for name in stored.column_names if name not in ("bound", "algorithm1_estimate")]
    rows = [{name: row[name] for name in shared} for row in report(tmp_path)["accuracy"]]
    assert rows == stored.select(shared).to_pylist()


def test_one_certified_among_abstentions_is_one_percent(tmp_path):
    make_run(tmp_path, Chosen([1] + [0.5] * 99), radii={"l2": [0.25]}, **NP)
    assert (
        "| net | 1.0 |" in raycert("report", tmp_path, "--format=markdown", "--no-intervals").stdout
    )


@pytest.mark.parametrize("form", ["terminal", "markdown", "latex", "csv", "json"])
def test_an_incomplete_run_looks_incomplete_in_every_format(tmp_path, form):
    make_run(tmp_path, Chosen([1, 1, None, "a corrupt file"]), **NP)
    result = raycert("report", tmp_path, "--format", form)
    assert "INCOMPLETE" in result.output
    assert "2 of 4" in prose(result.output)
    assert "a corrupt file" in prose(result.output)
    assert "algorithm1" not in result.output
    if form == "csv":
        assert {row["complete"] for row in csv.DictReader(io.StringIO(result.stdout))} == {"False"}


def test_adaptive_votes_claim_only_what_they_establish(tmp_path):
    results = make_run(tmp_path, Chosen([1, 0], scheme="adaptive"), radii={"l2": [0.25]}, **NP)
    rows = report(tmp_path, "--radii", "0.2,0.25")["accuracy"]
    assert [(row["lower_bound"], row["abstention_rate"]) for row in rows] == [(1, None), (0, None)]
    text = raycert("report", tmp_path, "--radii", "0.2,0.25").stdout
    assert re.search(r"net +50\.0\+ +50\.0\n", text)
    assert re.search(r"net +2 +0\.\d+\+", text)  # the average radius
    assert "abstained" not in text
    assert f"saved {2200 - sum(results.votes['n'].to_pylist()):,} forward passes" in text


def test_filters_choose_cells_and_questions_and_change_no_file(tmp_path):
    cells = [
        Chosen([1], model=model, measure=measure, scale=scale)
        for model in "ab"
        for measure in ("gaussian", "laplace")
        for scale in (0.25, 0.5)
    ]
    make_run(tmp_path, *cells, radii={"l2": [0.1], "l1": [0.2]})
    before = (tmp_path / "run.json").read_bytes()
    flags = "--model", "b", "--measure", "Laplace", "--certificate", "tv", "--norm", "l1"
    for level in (["--scale", "1/2"], ["--std", "0.707107"]):
        (row,) = report(tmp_path, *flags, *level)["accuracy"]
        found = [row[name] for name in ("model", "measure", "scale", "certificate", "radius")]
        assert found == ["b", "laplace", 0.5, "tv", 0.2]
    assert (tmp_path / "run.json").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "nett"], "Choose among: net, gaussian sigma=0.5"),
        (["--measure", "laplace"], "leaves no cell"),
        (["--plot", "figure.gif"], ".png, .pdf or .svg"),
        (["--figure", "envelope"], "add --plot"),
        (["--plot", "figure.png", "--figure", "envelope"], "two or more levels"),
        (["elsewhere"], "is not a run"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    make_run("run", Chosen([1]))
    result = raycert("report", "run", *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_the_envelope_names_the_winning_level(tmp_path):
    cells = Chosen([1, 1, 1, 0], scale=0.25), Chosen([1, 0, 0, 0], scale=1.0)
    make_run(tmp_path, *cells, radii={"l2": [0.5, 1]}, **NP)
    rows = report(tmp_path)["envelope"]
    assert [(row["scale"], row["certified_accuracy"]) for row in rows] == [(0.25, 0.75), (1, 0.25)]
    table = raycert("report", tmp_path, "--format", "markdown").stdout
    assert "| gaussian (sigma) | 75.0 (0.25) | 25.0 (1) |" in table
    assert "no single classifier" in table


def test_two_runs_on_the_same_examples_get_a_paired_difference(tmp_path):
    old, new = tmp_path / "old" / "run", tmp_path / "new" / "run"
    make_run(old, Chosen([1] * 50 + [1] * 2 + [0] * 12 + [0] * 36), radii={"l2": [0.5]}, **NP)
    make_run(new, Chosen([1] * 50 + [0] * 2 + [1] * 12 + [0] * 36), radii={"l2": [0.5]}, **NP)
    (row,) = report(old, new)["differences"]
    assert (row["run"], row["baseline_run"]) == ("new/run", "old/run")
    assert (row["gained"], row["lost"], row["difference"]) == (12, 2, 0.1)
    assert row["p_value"] == pytest.approx(stats.binomtest(12, 14).pvalue)
    assert 0 < row["ci_low"] < 0.1 < row["ci_high"] < 0.2
    table = raycert("report", old, new, "--format", "markdown").stdout
    assert "| new/run minus old/run | **+10.0** [2.3, 17.3] |" in table


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (Chosen([1, 0], model="b", first=1), "not tested on the same subset"),
        (Chosen([1, 0, 1], model="b"), "not tested on the same subset"),
        (Chosen([1, 0], model="b", data="other"), "the inputs differ"),
        (Chosen([1, None], model="b"), "INCOMPLETE"),
    ],
)
def test_other_examples_are_pointed_out_and_not_paired(tmp_path, other, said):
    make_run(tmp_path / "a", Chosen([1, 0], model="a"))
    make_run(tmp_path / "b", other)
    found = report(tmp_path / "a", tmp_path / "b")
    assert found["differences"] == []
    assert any(said in note for note in found["notes"])


def test_settings_that_differ_between_runs_are_shown(tmp_path):
    make_run(tmp_path / "a", Chosen([1], model="a"), **NP)
    make_run(tmp_path / "b", Chosen([1], model="b", n=500), alpha=0.05, **NP)
    table = raycert("report", tmp_path / "a", tmp_path / "b", "--format", "markdown").stdout
    assert "| n=1,000 | 0.001 |" in table
    assert "| n=500 | 0.05 |" in table


def test_the_short_view_says_all_that_qualifies_its_table(tmp_path, capsys):
    record = {"precision": "bfloat16", "disagreement": 0.0123, "warnings": ["near chance"]}
    cells = Chosen([0, 0], record=record), Chosen([1, "corrupt"], measure="uniform_l2")
    show_results(make_run(tmp_path, *cells, certificates="kl", radii={"l2": ["2/255", 5]}))
    text = prose(capsys.readouterr().out)
    assert "2/255 5" in text
    assert "gaussian sigma=0.5 2 0.0 -" in text
    assert "uniform_l2 r=0.5 1 of 2 n/a n/a" in text
    for said in ("use tv", "float32 on 1.23%", "near chance", "example 1: corrupt", str(tmp_path)):
        assert said in text


@pytest.mark.slow
def test_reading_a_run_loads_neither_torch_nor_ray_nor_matplotlib(tmp_path):
    make_run(tmp_path, Chosen([1] * 9))
    script = """
import sys
from raycert.cli.main import main
run = sys.argv[1]
for command in (["report", run], ["certify", run], ["export", run, "--output", run + "/a.tsv"],
                ["import", run + "/a.tsv", "--output", run + "/logs"],
                ["check", run, "--norm=l2", "--radius=0", "--min-accuracy=0.1"]):
    try:
        main(command)
    except SystemExit as end:
        assert end.code == 0, command
assert not {"torch", "ray", "matplotlib"} & sys.modules.keys()
main(["report", run, "--html", run + "/page.html"], standalone_mode=False)
assert not {"torch", "ray"} & sys.modules.keys()
"""
    ended = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr

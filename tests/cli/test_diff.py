"""`raycert diff` tells what changed, and which examples gained or lost by it."""

import json

import pytest
from scipy import stats

from tests.gate.test_grounds import constant_model
from tests.projects import Project
from tests.runs import Chosen, make_run, raycert

ASKED = {"certificates": "neyman_pearson", "radii": {"l2": [0, 0.5]}}


def diff(*arguments):
    return json.loads(raycert("diff", *arguments, "--json").stdout)


def changes(cell):
    return {change["what"]: (change["old"], change["new"]) for change in cell["changes"]}


def test_it_names_the_examples_that_gained_and_lost_with_the_paired_difference(tmp_path):
    make_run(tmp_path / "old", Chosen([1] * 14 + [0.7] * 2 + [0] * 4, first=100), **ASKED)
    shares = [0.7] * 12 + [1] * 3 + [0] * 5
    make_run(tmp_path / "new", Chosen(shares, model="next", first=100, n=2000), **ASKED)
    (cell,) = diff(tmp_path / "old", tmp_path / "new")["cells"]
    assert changes(cell).keys() == {"weights_sha256", "sampling.n"}
    assert changes(cell)["sampling.n"] == (1000, 2000)
    at_0, at_half = cell["differences"]
    assert (at_0["gained"], at_0["lost"]) == ([], [115])
    assert (at_half["gained"], at_half["lost"]) == ([114], list(range(100, 112)))
    assert at_half["difference"] == -11 / 20
    assert at_half["p_value"] == pytest.approx(stats.binomtest(1, 13).pvalue)
    said = raycert("diff", tmp_path / "old", tmp_path / "new").stdout
    assert "Changed: sampling.n: 1000 -> 2000" in said
    assert "Lost at 0.5: 100, 101, 102, 103, 104, 105, 106, 107, 108, 109, and 2 more" in said
    assert ["0.5", "70.00", "15.00", "-55.00"] in [line.split()[:4] for line in said.splitlines()]


def test_best_stands_for_the_new_runs_theorems_on_both_sides(tmp_path):
    """At radius 0.5, neyman_pearson needs a share of 0.84, and tv one of 0.88."""
    make_run(tmp_path / "old", Chosen([0.87] * 5, n=10_000), **ASKED | {"certificates": "tv"})
    make_run(tmp_path / "new", Chosen([0.87] * 5, n=10_000), **ASKED)
    (cell,) = diff(tmp_path / "old", tmp_path / "new", "--certificate", "best")["cells"]
    assert changes(cell) == {"certify.certificates": ("tv", "neyman_pearson")}
    assert [(row["old_certified"], row["gained"]) for row in cell["differences"]] == [(5, [])] * 2


def test_other_data_is_told_and_not_paired(tmp_path):
    make_run(tmp_path / "old", Chosen([1] * 10), **ASKED)
    make_run(tmp_path / "new", Chosen([1] * 9, first=3, data="other"), **ASKED)
    said = raycert("diff", tmp_path / "old", tmp_path / "new").stdout
    for line in ("examples removed: 3", "examples added: 2", "inputs changed: 7", "NOT PAIRED"):
        assert line in said
    assert "gained" not in said


def test_an_unfinished_run_gets_no_difference_and_loses_nothing_by_its_gaps(tmp_path):
    make_run(tmp_path / "old", Chosen([1] * 10), **ASKED)
    make_run(tmp_path / "new", Chosen([1, 0] + [None] * 8), **ASKED)
    row = diff(tmp_path / "old", tmp_path / "new")["cells"][0]["differences"][0]
    assert (row["lost"], row["difference"], row["examples_done"]) == ([1], None, 2)
    assert "INCOMPLETE" in raycert("diff", tmp_path / "old", tmp_path / "new").stdout


def test_cells_are_matched_by_name_and_noise_and_the_rest_are_listed(tmp_path):
    cells = [Chosen([1] * 5, scale=scale) for scale in (0.25, 0.5, 1.0)]
    make_run(tmp_path / "old", *cells, **ASKED)
    make_run(tmp_path / "new", *cells[1::-1], **ASKED)
    found = diff(tmp_path / "old", tmp_path / "new")
    assert [cell["changes"] for cell in found["cells"]] == [[], []]
    assert [cell["title"] for cell in found["only_old"]] == ["net, gaussian sigma=1"]
    (chosen,) = diff(tmp_path / "old", tmp_path / "new", "--scale", 0.25, "--radii", 0.1)["cells"]
    assert chosen["old"]["title"] == "net, gaussian sigma=0.25"
    assert [row["radius"] for row in chosen["differences"]] == [0.1]


def test_one_run_is_compared_with_the_version_that_it_replaced(tmp_path):
    project = Project(tmp_path, examples=6)
    first = constant_model(project, 0)
    project.submit(certify={"certificates": "tv"})
    assert "no former cell" in raycert("diff", project.output).stderr
    second = constant_model(project, 1)
    project.submit(certify={"alpha": 0.01})

    (cell,) = diff(project.output)["cells"]
    assert changes(cell) == {"weights_sha256": (first, second), "certify.alpha": (0.001, 0.01)}
    row = cell["differences"][0]
    assert row["gained"] == [example for example in range(6) if project.y[example] == 1]
    assert row["lost"] == [example for example in range(6) if project.y[example] == 0]
    (back,) = diff(project.output, f"{project.output}@{cell['old']['cell_id'][:6]}")["cells"]
    assert back["differences"][0]["lost"] == row["gained"]

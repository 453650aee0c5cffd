import errno
import os

import pyarrow.parquet as pq
import pytest
from scipy import stats

from raycert.analysis.results import read_results
from raycert.report.grids import suitable_radii
from raycert.store.folder import RunFolder
from tests.runs import Chosen, make_run, raycert

THREE = "--certificate", "tv,kl,renyi"


@pytest.fixture
def run(tmp_path):
    radii = {"l2": [0, 0.5], "linf": [0.1]}
    make_run(tmp_path, Chosen([1, 0.9, 0.5, 0]), radii=radii)
    return tmp_path


def asked(run):
    rows = pq.read_table(run / "accuracy").to_pylist()
    return {(row["certificate"], row["norm"], row["radius"], row["alpha"]) for row in rows}


def files(run):
    return {path: path.read_bytes() for path in run.rglob("*.*") if path.is_file()}


def test_new_questions_are_answered_from_the_same_votes(run):
    votes = files(run / "votes")
    flags = (
        "--alpha",
        "0.05",
        "--certificate",
        "Neyman-Pearson",
        "--norm",
        "L1",
        "--radii",
        "0.1, 1/2",
    )
    assert raycert("certify", run, *flags).exit_code == 0
    assert asked(run) == {("neyman_pearson", "l1", r, 0.05) for r in (0.1, 0.5)}
    radii = pq.read_table(run / "certificates")["radius"].to_pylist()
    assert radii[1] == pytest.approx(0.5 * stats.norm.ppf(stats.beta.ppf(0.05, 900, 101)))
    assert files(run / "votes") == votes


def test_a_flag_that_is_not_given_keeps_the_runs_setting(run):
    raycert("certify", run, "--alpha", "0.01")
    raycert("certify", run, "--norm", "linf")
    assert asked(run) == {(c, "linf", 0.1, 0.01) for c in ("tv", "neyman_pearson")}
    raycert("certify", run, "--certificate", "kl")
    raycert("certify", run, "--radii", "0:0.2:0.1")
    assert asked(run) == {("kl", "linf", r, 0.01) for r in (0, 0.1, 0.2)}
    raycert("certify", run, "--norm", "l2")
    assert asked(run) == {("kl", "l2", r, 0.01) for r in (0, 0.5)}


def test_each_norm_takes_its_own_radii(run):
    raycert("certify", run, "--norm", "l1", "--radii", "1", "--norm", "l_inf", "--radii", "2/255")
    assert {row[1:3] for row in asked(run)} == {("l1", 1), ("linf", 2 / 255)}


def test_a_new_norm_gets_radii_within_reach(run):
    (cell,) = read_results(run).manifest.cells
    reach = 0.5 * stats.norm.ppf(0.001 ** (1 / cell.n)) / cell.dim ** (1 / 2 - 1 / 4)
    assert raycert("certify", run, "--norm", "l4", "--certificate", "neyman_pearson").exit_code == 0
    radii = sorted(row[2] for row in asked(run))
    assert 4 <= len(radii) <= 9
    assert radii[-1] < reach < radii[-1] + radii[1]


@pytest.mark.parametrize(
    ("norm", "largest", "of_images", "radii"),
    [
        ("linf", 0.0172, True, [n / 255 for n in range(5)]),  # CIFAR-10 at sigma 0.25
        ("linf", 0.0025, True, [0, 1 / 1020, 1 / 510]),  # ImageNet
        ("linf", 0.0172, False, [0, 0.0025, 0.005, 0.0075, 0.01, 0.0125, 0.015]),
        ("linf", 30, True, [0, 5, 10, 15, 20, 25, 30]),  # pixels from 0 to 255
        ("l1", 3.9, True, [n / 2 for n in range(8)]),
    ],
)
def test_suitable_radii_are_round(norm, largest, of_images, radii):
    assert list(suitable_radii(norm, largest, of_images=of_images)) == radii


def test_adaptive_votes_give_marked_lower_bounds_for_new_radii(tmp_path):
    before = make_run(tmp_path, Chosen([1, 0.9], scheme="adaptive"), radii={"l2": [0.25]})
    shown = raycert("certify", tmp_path, "--radii", "0.25,0.3").stdout
    after = read_results(tmp_path)
    assert after.manifest.sampled_for == before.manifest.sampled_for
    assert after.complete
    assert after.accuracy["lower_bound"].to_pylist() == [False, True] * 2
    assert "(+) a lower bound" in shown


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--alpha", "0.95"], "alpha"),
        (["--alpha", "nan"], "not a usable number"),
        (["--certificate", "neyman_person"], "did you mean 'neyman_pearson'"),
        (["--norm", "l0"], "not a norm"),
        (["--norm", ",".join(f"l{q}" for q in range(1, 102)), "--radii", "1"], "limit of 100"),
        (
            ["--norm", ",".join(f"l{q}" for q in range(1, 81)), "--radii", "1:10000:1", *THREE],
            "1 cells x 3 certificates x 800,000 radii pass the limit of 2,000,000",
        ),
        (["--radii", "0.5"], "which norm"),
        (["--norm", "l2", "--radii", "0,25,0,5"], "radii must rise"),
        (["--norm", "l2", "--radii", "-1"], "greater than or equal to 0"),
        (["--norm", "l2,L2", "--radii", "1"], "twice"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(run, flags, cause):
    before = files(run)
    result = raycert("certify", run, *flags)
    assert (result.exit_code, files(run)) == (2, before)
    assert cause in result.stderr


def test_a_folder_that_is_no_run_is_left_alone(tmp_path):
    assert raycert("certify", tmp_path / "typo").exit_code == 2
    assert not list(tmp_path.iterdir())


def test_while_a_submit_writes_the_table_is_only_shown(run):
    with RunFolder(str(run)).lock(lambda: None):
        before = files(run)
        result = raycert("certify", run, "--alpha", "0.01")
    assert (result.exit_code, files(run)) == (0, before)
    assert "alpha=0.01" in result.stdout
    assert "a submit is writing" in result.stderr


def test_a_read_only_run_is_only_shown(run, monkeypatch):
    def refuse(*_):  # permissions would not stop root
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(RunFolder, "write", refuse)
    result = raycert("certify", run, "--alpha", "0.01")
    assert result.exit_code == 0
    assert "alpha=0.01" in result.stdout
    assert "Only shown" in result.stderr

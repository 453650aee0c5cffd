"""An exported log comes back as what it was, or is refused."""

import hashlib
from pathlib import Path

import pandas as pd
import pytest

from raycert.analysis.results import read_results
from raycert.errors import InputError
from raycert.logs import LogToImport
from raycert.store import schemas
from raycert.store.pending import Announcement
from raycert.store.store import FAILURES
from tests.runs import Chosen, make_run, raycert, spread

pytestmark = pytest.mark.slow

USUAL = ["idx", "label", "predict", "radius", "correct", "time"]
NAMES = ["net_sigma_0.5", "网络 Ünï", "=1+1", "-2", 'a\tb\n"c", #d %41', "l1_net", "007"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def exported(*cells, **certify):
    make_run("run", *cells, **certify)
    return raycert("export", "run").stdout


def imported(text, *flags, name="renamed_sigma_9.tsv"):
    Path(name).write_text(text)
    return raycert("import", name, "--output", "back", *flags)


def record():
    (log,) = read_results("back").manifest.logs
    return log


@pytest.mark.parametrize("name", NAMES)
def test_every_fact_comes_back_whatever_the_file_is_called(name):
    cell = Chosen([1, 0.9], name, "laplace", 1 / 3, record={"dataset": name})
    text = exported(cell, alpha=0.05, radii={"l1": [0.1]})
    assert imported(text).exit_code == 0
    log = record()
    assert (log.model, log.dataset, log.norm, log.alpha) == (name, name, "l1", 0.05)
    assert (log.measure, log.scale, log.examples) == ("laplace", 1 / 3, 2)
    assert log.std == pytest.approx(2**0.5 / 3, rel=1e-15)
    assert raycert("export", "back").stdout == text

    for separator in ("\t", r"\s+"):
        table = pd.read_csv("renamed_sigma_9.tsv", sep=separator)
        assert (list(table.columns[:6]), table["idx"].tolist()) == (USUAL, [0, 1])
    assert text.isascii()
    assert not any(cell.startswith(tuple("=+-@")) for cell in text.split())


def test_measures_of_one_scale_stay_apart_under_their_usual_file_names(folder):
    cells = [Chosen([1], "net_sigma_0.5", measure, 0.25) for measure in ("gaussian", "laplace")]
    make_run("run", *cells, radii={"l1": [0.1]})
    raycert("export", "run", "--output", "logs")
    logs = sorted(folder.glob("logs/*"))
    assert [log.stem for log in logs] == [
        "l1_net_sigma_0.5_laplace_0.25",
        "l1_net_sigma_0.5_sigma_0.25",
    ]
    assert raycert("import", *logs, "--output", "back").exit_code == 0
    back = [(log.model, log.measure, log.scale) for log in read_results("back").manifest.logs]
    assert back == [("net_sigma_0.5", "laplace", 0.25), ("net_sigma_0.5", "gaussian", 0.25)]


@pytest.mark.parametrize("gap", [" ", "-", ".", ""])
def test_columns_are_known_however_their_words_are_joined(gap):
    header, rows = exported(Chosen([1, None]), radii={"l1": [0.1]}).split("\n", 1)
    imported(f"{header.title().replace('_', gap)}\n{rows}")
    assert (record().norm, record().open_ball, read_results("back").complete) == ("l1", True, False)


def test_an_incomplete_log_stays_so_when_it_is_exported_again():
    imported(exported(Chosen([1, None])))
    again = raycert("export", "back")
    assert (again.exit_code, "divide by raycert_examples" in again.stderr) == (1, True)
    imported(again.stdout)
    assert (record().examples, read_results("back").complete) == (2, False)


def test_missing_examples_come_back_missing():
    imported(exported(Chosen([None, 1, "corrupt", 0.5])))
    back = read_results("back")
    assert (back.complete, record().examples, back.logs[0].done.tolist()) == (False, 4, [1, 3])


def test_no_stump_of_a_log_is_complete(folder):
    text, stump, short = exported(Chosen(spread(11))).rstrip(), folder / "stump.tsv", 0
    for end in range(len(text)):
        stump.write_text(text[:end])
        try:
            log, rows = LogToImport(stump).read()
        except InputError:
            continue
        assert len(rows) < log.examples == 11
        short += 1
    assert short == 20  # each of ten lines, with its newline and without


def test_a_radius_of_zero_certifies_nothing_after_the_round_trip():
    vacuous = Chosen([1] * 5, measure="uniform_l2")
    imported(exported(vacuous, certificates="kl", radii={"l2": [0]}))
    assert read_results("run").accuracy["certified"].to_pylist() == [0]
    assert read_results("back").accuracy["certified"][0].as_py() == 0


def test_adaptive_radii_stay_lower_bounds():
    imported(exported(Chosen([1, 0.9], scheme="adaptive"), radii={"l2": [0.25]}))
    assert all(read_results("back").accuracy["lower_bound"].to_pylist())


@pytest.mark.parametrize(
    ("cell", "certificate", "radius", "verdict"),
    [
        (Chosen([1] * 50), "neyman_pearson", 0.25, 0),
        (Chosen([1] * 50, measure="uniform_l2"), "kl", 0, 1),
        (Chosen([0.9] * 50, scheme="adaptive"), "neyman_pearson", 0.6, 3),
        (Chosen([1] * 10 + [None] * 40), "neyman_pearson", 0.25, 3),
    ],
)
def test_the_gate_says_the_same_after_the_round_trip(cell, certificate, radius, verdict):
    imported(exported(cell, certificates=certificate, radii={"l2": [0.1]}))
    question = "--norm", "l2", "--radius", radius, "--min-accuracy", 0.8
    assert [raycert("check", run, *question).exit_code for run in ("run", "back")] == [verdict] * 2
    assert raycert("report", "back", "--html", "page.html").exit_code == 0


def test_votes_that_a_later_submit_put_in_doubt_stay_in_doubt():
    run = make_run("run", Chosen([1] * 50))
    failure = schemas.Failure(run.current[0].cell.cell_id, "net", None, "does not build")
    run.store.write(FAILURES, schemas.from_rows([failure], schemas.FAILURES))
    assert "cannot be signed off" in " ".join(
        imported(raycert("export", "run").stdout).stdout.split()
    )
    assert record().outdated


@pytest.mark.parametrize(
    ("flag", "true", "false"),
    [
        ("--norm", "L2", "l1"),
        ("--sigma", "1/2", 0.25),
        ("--alpha", "1e-3", 0.0001),
        ("--examples", 2, 3),
        ("--model", "net", "other"),
        ("--dataset", "toy", "other"),
    ],
)
def test_a_flag_may_repeat_the_log_and_not_contradict_it(flag, true, false):
    text = exported(Chosen([1, 1]))
    refused = imported(text, flag, false)
    assert refused.exit_code == 2
    assert flag in refused.stderr
    assert imported(text, flag, true).exit_code == 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("raycert_alpha", "raycert_later", "upgrade raycert"),
        ("raycert_norm", "norm", "raycert_norm is missing"),
        ("\tl2\t", "\tl1\t", "line 3: raycert_norm differs"),
        ("\t0.001\t", "\t0.9\t", "line 2: raycert_alpha is '0.9'"),
        ("\tgaussian\t", "\t\t", "line 2: raycert_measure is ''"),
    ],
)
def test_a_log_whose_facts_were_changed_is_refused(old, new, cause):
    result = imported(exported(Chosen([1, 1])).replace(old, new, 1))
    assert result.exit_code == 2
    assert cause in result.stderr


PLAIN = "\t".join(USUAL) + "\n0\t1\t1\t0.5\t1\t1.0\n"


@pytest.mark.parametrize(
    ("name", "norm", "named"),
    [
        ("l1_net_laplace_0.25.tsv", "l1", ("net", "laplace", 0.25)),
        ("linf_net_sigma_0.5_sigma_1e-05.tsv", "linf", ("net_sigma_0.5", "gaussian", 1e-5)),
        ("0123456789abcdef_l1.5_net_uniform_l1_2.tsv", "l1.5", ("net", "uniform_l1", 2)),
        ("linf_trained_sigma_0.25.tsv", "l2", ("linf_trained", "gaussian", 0.25)),
    ],
)
def test_a_norm_that_only_the_name_gives_must_be_confirmed(name, norm, named):
    refused = imported(PLAIN, name=name)
    assert refused.exit_code == 2
    assert "--norm" in refused.stderr
    assert imported(PLAIN, "--norm", norm, name=name).exit_code == 0
    assert (record().model, record().measure, record().scale, record().norm) == (*named, norm)


def test_a_published_log_keeps_its_id():
    imported(PLAIN, name="net_sigma_0.25.tsv")
    assert record().cell_id == hashlib.sha256(b'[null, "net", 0.25, "l2"]').hexdigest()[:16]


@pytest.mark.parametrize("doubt", ["skew", "refusal"])
def test_a_run_that_cannot_pass_does_not_pass_as_a_log(doubt):
    run = make_run("run", Chosen([1] * 50, record={"skew": "sorted"} if doubt == "skew" else {}))
    if doubt == "refusal":
        Announcement(run.store).write(refusal="no such file")
    raycert("export", "run", "--output", "logs")
    assert raycert("import", *Path("logs").iterdir(), "--output", "back").exit_code == 0
    question = "--norm", "l2", "--radius", 0.25, "--min-accuracy", 0.5
    assert raycert("check", "back", *question).exit_code == 3

"""The tables for papers, and the flags that name them."""

import csv
import io
import json
import subprocess

import pytest
from scipy import stats

from raycert.report.latex_text import escaped
from tests.runs import Chosen, make_run, raycert, spread

NP = {"certificates": "neyman_pearson"}
UNANIMOUS = stats.norm.ppf(0.001 ** (1 / 1000))  # 2.4632..., the radius at sigma 1


def said(run, *flags, form="markdown"):
    result = raycert("report", run, "--format", form, *flags)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper") / "run"
    cells = [
        Chosen([1, 1, 1, 0.5], "a", scale=0.25),
        Chosen([1, 0, 0, 0], "a", scale=1.0),
        Chosen([1, 1, 0, 0], "b", scale=0.25),
        Chosen([1, 1, 0, 0], "b", scale=1.0),
    ]
    make_run(folder, *cells, radii={"l2": [0, 0.5, 1, 9]}, **NP)
    return folder


def test_models_compete_within_a_noise_level(run):
    assert [f"{UNANIMOUS * share:.4f}" for share in (3 / 16, 1 / 8)] == ["0.4619", "0.3079"]
    assert said(run, "--table", "paper").splitlines()[4:10] == [
        "| noise | model | clean (%) | avg. radius | 0.5 | 1 |",
        "| --- | --- | ---: | ---: | ---: | ---: |",
        "| \N{GREEK SMALL LETTER SIGMA}=0.25 | a | **75.0** | **0.461** | **75.0** | - |",
        "| \N{GREEK SMALL LETTER SIGMA}=0.25 | b | 50.0 | 0.307 | 50.0 | - |",
        "| \N{GREEK SMALL LETTER SIGMA}=1 | a | 25.0 | 0.615 | 25.0 | 25.0 |",
        "| \N{GREEK SMALL LETTER SIGMA}=1 | b | **50.0** | **1.231** | **50.0** | **50.0** |",
    ]


def test_the_envelope_gives_each_entrys_clean_accuracy(run):
    text = said(run, "--table", "paper-envelope", "--model", "a", form="latex")
    assert r"best $\sigma$ & 0.25 & 0.25 & 1 \\" in text
    assert r"certified (\%) & 75.0 & 75.0 & 25.0 \\" in text
    assert r"clean (\%) & 75.0 & 75.0 & 25.0 \\" in text
    assert "Clean accuracy is the smoothed classifier's" in text


def test_a_log_and_a_mean_of_seeds_are_rivals_with_nothing_unknown(tmp_path):
    (tmp_path / "old_sigma_0.5.tsv").write_text("idx\tlabel\tpredict\tradius\n0\t0\t0\t0.5\n")
    raycert("import", tmp_path / "old_sigma_0.5.tsv", "--output", tmp_path / "log")
    cells = Chosen([1], model_seed=0), Chosen([0], model_seed=1)
    make_run(tmp_path / "run", *cells, radii={"l2": [0]}, **NP)
    text = said(tmp_path / "log", tmp_path / "run", "--table", "paper")
    assert "| old | **100.0** | 0.500 |" in text
    assert "| net | 50.0 ± 70.8 | **0.615** ± 0.871 |" in text
    assert "recorded: toy, Neyman-Pearson certificate, n=1,000" in text
    assert "net: mean of 2 seeds." in text


def test_clean_accuracy_needs_no_radius(tmp_path):
    make_run(tmp_path, Chosen([1, 0.7, 0.5, 0]), radii={"l2": [1]}, **NP)
    (row,) = json.loads(said(tmp_path, form="json"))["accuracy"]
    assert (row["smoothed_clean_accuracy"], row["certified_accuracy"]) == (0.5, 0.25)


def test_adaptive_lower_bounds_are_marked_and_make_no_winner(tmp_path):
    cells = Chosen([1, 0], "a", scheme="adaptive"), Chosen([1, 1], "b")
    make_run(tmp_path, *cells, radii={"l2": [0.25]}, **NP)
    first, second = (
        line.split(" | ")[1:] for line in said(tmp_path, "--table=paper").splitlines()[6:8]
    )
    assert (first[0], first[1][-1], first[2]) == ("50.0+", "+", "50.0 |")
    assert second == ["100.0", "1.231", "**100.0** |"]
    rows = json.loads(said(tmp_path, form="json"))["accuracy"]
    assert [row["average_radius_lower_bound"] for row in rows] == [True, False]


def test_each_class_counts_its_own_planned_examples(tmp_path):
    cell = Chosen([1, 0, 0, None, 0, 1], labels=(0, 1, 1, 1, 0, 0), first=7)
    results = make_run(tmp_path, cell, radii={"l2": [0.25]}, **NP)
    results.store.write_manifest(results.manifest.model_copy(update={"class_names": {1: "=dog"}}))
    rows = csv.DictReader(io.StringIO(said(tmp_path, "--table", "classes", form="csv")))
    names = "label", "class_name", "examples", "certified", "complete"
    assert [[row[name] for name in names] for row in rows] == [
        ["0", "", "3", "2", "True"],
        ["1", "'=dog", "3", "2", "False"],
    ]
    text = said(tmp_path, "--table", "classes")
    assert "| 0 | 3 | 66.6 | 0.821 | 66.6 |" in text
    assert r"dog | 2 of 3 | 66.6\* | 0.821\* | 66.6\* |" in text


def test_renaming_reaches_every_format_and_stays_text(run, tmp_path):
    flags = "--rename", "a==<b>sigma=1 & $x$", "--rename", "toy=MNIST", "--model", "a"
    rows = list(csv.DictReader(io.StringIO(said(run, *flags, form="csv"))))
    assert {(row["model"], row["dataset"]) for row in rows} == {("'=<b>sigma=1 & $x$", "MNIST")}
    assert r"=\textless{}b\textgreater{}sigma=1 \& \$x\$" in said(run, *flags, form="latex")


def test_a_name_with_an_equals_sign_can_be_renamed(tmp_path):
    make_run(tmp_path, Chosen([1], "lr=0.1"), Chosen([1], "lr"), **NP)
    assert "| fast |" in said(tmp_path, "--rename", "lr=0.1=fast")


def test_captions_and_labels_go_to_the_tables_in_order(run):
    tables = "--table", "paper", "--table", "paper-envelope"
    flags = "--caption", r"50% \bad", "--label", "tab:a_1", "--label", "tab:b"
    first, second = said(run, *tables, *flags, form="latex").split(r"\end{table}")[:2]
    assert r"\caption{50\% \textbackslash{}bad}\label{tab:a_1}" in first
    assert r"$\ell_{2}$ radius. Setting: toy, Gaussian noise" in first
    assert r"$\alpha=0.001$.}\label{tab:b}" in second


@pytest.mark.slow
def test_the_page_keeps_a_caption_as_text_and_shows_deviations(tmp_path):
    make_run(tmp_path, Chosen([1, 1], model_seed=0), Chosen([1, 0], model_seed=1), **NP)
    said(tmp_path, "--html", tmp_path / "a.html", "--caption", "<i>x", "--rename", "net=<u>")
    page = (tmp_path / "a.html").read_text()
    assert ("<h3>&lt;i&gt;x</h3>" in page, "75.0 ± 35.4" in page) == (True, True)
    assert "<u>" not in page


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rename", "c=d"], "Choose among: a; toy; run; b"),
        (["--rename", "a"], "OLD=NEW"),
        (["--rename", "a=b"], "a name of its own"),
        (["--rename", "a=x", "--rename", "a=y"], "two names"),
        (["--label", "a}b", "--format", "latex"], "no LaTeX label"),
        (["--label", "a"], "--format latex"),
        (["--caption", "a", "--format", "csv"], "no captions"),
        (["--table", "paper", "--caption", "a", "--caption", "b"], "2 times for 1 table"),
        (["--table", "paper-envelope", "--scale", "1"], "two or more levels"),
        (["--table", "differences", "--model", "a", "--format", "csv"], "two finished models"),
        (["--table", "classes", "--table", "paper", "--format", "csv"], "one table"),
    ],
)
def test_a_mistake_is_named(run, flags, cause):
    result = raycert("report", run, *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in " ".join(result.stderr.split())


def test_a_number_after_a_greek_letter_is_not_cut():
    assert escaped("λ=0.25, λ=1.5e-05") == r"$\lambda=0.25$, $\lambda$=1.5e-05"


@pytest.mark.slow
@pytest.mark.parametrize("step", [0.2, 0.05])
def test_tables_of_seeds_compile_and_fit_the_page(tmp_path, program, step):
    cells = (
        Chosen(spread(20, seed=seed), model, scale=scale, model_seed=seed, labels=(0, 1) * 10)
        for model in ("consistency", "b")
        for scale in (0.25, 0.5)
        for seed in range(2)
    )
    make_run(tmp_path, *cells, radii={"l2": {"to": 1, "step": step}}, **NP)
    names = "accuracy", "radii", "envelope", "paper", "paper-envelope", "classes"
    greek = "".join(chr(code) for code in range(0x3B1, 0x3CA)) + " ± ≤ ≥ ∞ "
    greek += greek.upper()
    flags = "--caption", greek, "--label", "tab:a_1", *(f"--table={name}" for name in names)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        + said(tmp_path, *flags, form="latex").replace(r"\end{table}", r"\end{table}\clearpage")
        + r"\ref{tab:a_1}\end{document}"
    )
    command = [program("pdflatex"), "-halt-on-error", "paper"]
    subprocess.run(command, cwd=tmp_path, check=True, input=b"")
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert ("Float too large" in log, "Overfull" in log) == (False, False)

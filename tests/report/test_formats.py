"""Each format keeps numbers whole, and users' text as text."""

import csv
import html
import io
import json
import re
import subprocess
from fractions import Fraction

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from raycert.report import terminal
from raycert.report.table import Row, Table, Value
from raycert.report.wording import percent, printable, radius_name, rounded_down
from tests.runs import Chosen, make_run, raycert, spread


def written(run, form, *flags):
    return raycert("report", run, "--format", form, *flags).stdout


@given(st.fractions(0, 1))
def test_percentages_round_against_the_certificate(share):
    low, high = Fraction(percent(share)), Fraction(percent(share, up=True))
    assert low <= 100 * share <= high <= low + Fraction(1, 10)


@given(st.floats(0, 1e6, allow_subnormal=False))
def test_radii_round_down(radius):
    assert 0.99 * radius <= float(rounded_down(radius)) <= radius


def test_radii_are_named_as_they_were_typed():
    radii = 0.0, 0.2, 1.0, 3 / 255, 0.5 / 255, 0.1234567
    assert list(map(radius_name, radii)) == ["0", "0.2", "1", "3/255", "0.5/255", "0.1234567"]


def test_names_stay_text_in_the_terminal(awkward_run, names):
    text = written(awkward_run, "terminal")
    assert all(name in text for name in names[:-1])
    assert r"\x1b[31mred\nline" in text


def test_names_stay_text_in_markdown(awkward_run, names):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(written(awkward_run, "markdown"))
    cells = {html.unescape(cell) for cell in re.findall("<td>([^<]*)</td>", page)}
    assert cells >= set(map(printable, names))
    assert not re.search("<(b|em|code|a|script|s)[ >]", page)


def test_names_stay_text_in_csv_and_json(awkward_run, names):
    rows = list(csv.DictReader(io.StringIO(written(awkward_run, "csv"))))
    assert {row["model"] for row in rows} == set(map(printable, names)) - {"=1+1"} | {"'=1+1"}
    exact = json.loads(written(awkward_run, "json"))["accuracy"]
    assert {row["model"] for row in exact} == set(names)
    assert [float(row["ci_low"]) for row in rows] == [row["ci_low"] for row in exact]


@pytest.mark.parametrize("bound", ["one_class", "two_class"])
def test_csv_says_which_bound_a_row_rests_on(tmp_path, bound):
    make_run(tmp_path, Chosen([1]), bound=bound)
    rows = csv.DictReader(io.StringIO(written(tmp_path, "csv")))
    assert {row["bound"] for row in rows} == {bound}


def test_latex_compiles_with_booktabs_alone(awkward_run, tmp_path, program):
    pdflatex, pdftotext = program("pdflatex"), program("pdftotext")
    cells = (Chosen(spread(20), scale=level / 10) for level in range(1, 15))
    make_run(tmp_path / "large", *cells, radii={"l2": {"to": 1, "step": 0.05}})
    tables = written(awkward_run, "latex") + written(tmp_path / "large", "latex")
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    subprocess.run([pdflatex, "-halt-on-error", "paper"], cwd=tmp_path, check=True, input=b"")
    assert "Float too large" not in (tmp_path / "paper.log").read_text(errors="replace")
    text = subprocess.check_output([pdftotext, "paper.pdf", "-"], cwd=tmp_path, text=True)
    for name in ("<b>a b & 50%</b>", "=1+1", r"\oops{x}", "[bold]*a*--"):  # _ is drawn as a rule
        assert name in text.replace("_", " ")


def test_latex_marks_the_best_entry_of_each_radius(tmp_path):
    cells = Chosen([1, 1, 0, 0], scale=0.25), Chosen([1, 0, 0, 0], scale=1.0)
    make_run(tmp_path, *cells, certificates="neyman_pearson", radii={"l2": [0.5, 1]})
    table = written(tmp_path, "latex", "--no-intervals")
    assert r"gaussian $\sigma=0.25$ & \textbf{50.0} & -- \\" in table
    assert r"gaussian $\sigma=1$ & 25.0 & \textbf{25.0} \\" in table


@pytest.mark.parametrize("columns", [50, 80, 100])
def test_a_wide_table_folds_and_loses_no_number(tmp_path, columns):
    cells = (Chosen(spread(40, seed=at), model=model) for at, model in enumerate(["a", "模型" * 6]))
    stored = make_run(tmp_path, *cells, radii={"l2": {"to": 0.6, "step": 0.02}}).accuracy
    text = raycert("report", tmp_path, "--no-intervals", columns=columns).stdout
    first = text[: text.index("Abstentions")]
    assert max(map(len, first.splitlines())) <= columns
    rows = [line for line in first.splitlines()[2:] if re.search(" (tv|neyman_pearson) ", line)]
    shown = [
        float(n) for at in range(4) for row in rows[at::4] for n in re.findall(r"\d+\.\d", row)
    ]
    assert shown == [2.5 * count for count in stored["certified"].to_pylist()]


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_a_terminal_table_lines_up_digits_and_reads_no_markup(monkeypatch, term):
    monkeypatch.setenv("TERM", term)
    name = "[red]:smile:" + "x" * 90
    rows = [
        Row([name], [Value("5.0", "+", brief="1-9"), Value("7.5")]),
        Row(["b"], [Value("10.0", best=True), Value("0.0")]),
    ]
    text = terminal.render([Table("Title", "", ["model"], ["0", "1"], rows)], [], width=200)
    assert click.style("10.0", bold=True) in text
    assert click.unstyle(text).splitlines()[2:] == [
        "model".ljust(102) + "    0     1",
        "-" * 113,
        name + "  5.0+  7.5",
        " " * 102 + "  1-9",
        "b".ljust(102) + " 10.0   0.0",
    ]

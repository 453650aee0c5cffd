import io
import re
import subprocess

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from raycert.analysis.results import read_results
from raycert.errors import InputError
from raycert.report import figures
from raycert.report.layout import Layout
from raycert.report.report import Report
from tests.runs import Chosen, make_run, raycert

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NP = {"certificates": "neyman_pearson"}


def panels(results, kind):
    return figures.KINDS[kind](Report([results]), Layout(), None).panels


def height(line, x):
    return np.interp(x, *line.get_data())


def test_a_curve_drops_at_each_certified_radius_inside_its_band(tmp_path):
    results = make_run(tmp_path, Chosen([1, 0.9, 0.5, 0]), radii={"l2": [0], "linf": [0]}, **NP)
    l2, linf = panels(results, "curves")
    drop = 0.5 * stats.norm.ppf(stats.beta.ppf(0.001, 900, 101))
    assert height(l2.lines[0], [0, drop - 0.01, drop + 0.01]).tolist() == [50, 50, 25]
    assert height(linf.lines[0], [drop / 4 - 0.003, drop / 4 + 0.003]).tolist() == [50, 25]
    top = l2.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(100 * stats.binomtest(2, 4).proportion_ci().high)


def test_the_envelope_is_thick_where_a_level_wins(tmp_path):
    cells = Chosen([1, 1, 1, 0], scale=0.25), Chosen([1, 0, 0, 0], scale=1.0)
    (axes,) = panels(make_run(tmp_path, *cells, **NP), "envelope")
    low, high = (line for line in axes.lines if line.get_linewidth() > 2)
    np.testing.assert_equal(height(low, [0.3, 2]), [75, np.nan])
    np.testing.assert_equal(height(high, [0.3, 2]), [np.nan, 25])


def test_p_lower_counts_only_correct_examples(tmp_path):
    (axes,) = panels(make_run(tmp_path, Chosen([1, 0.8, 0.5, 0])), "p_lower")
    (line,) = axes.lines
    assert height(line, -np.log10([1 - 0.6, 1 - 0.99])).tolist() == [50, 25]


def test_many_cells_get_a_panel_for_each_model(tmp_path):
    cells = (Chosen([1], model=m, scale=s) for m in "abc" for s in (0.25, 0.5, 1.0))
    found = panels(make_run(tmp_path, *cells, **NP), "curves")
    assert [axes.get_title() for axes in found] == ["a", "b", "c"]


def test_too_many_panels_are_refused(tmp_path):
    results = make_run(tmp_path, Chosen([1]), radii={f"l{q}": [0] for q in range(1, 70)}, **NP)
    with pytest.raises(InputError, match="--norm"):
        panels(results, "curves")


@pytest.mark.parametrize("kind", figures.KINDS)
def test_a_run_with_no_result_yet_is_drawn_and_marked(tmp_path, kind):
    results = make_run(tmp_path, Chosen([None], scheme="adaptive"), Chosen([None], scale=1.0))
    assert b"INCOMPLETE" in figures.draw(Report([results]), kind, "svg", Layout())


def test_names_stay_text_in_a_pdf_that_publishers_accept(awkward_run, names, tmp_path, program):
    pdftotext, pdffonts = program("pdftotext"), program("pdffonts")
    assert raycert("report", awkward_run, "--plot", tmp_path / "a.pdf").exit_code == 0
    text = subprocess.check_output([pdftotext, tmp_path / "a.pdf", "-"], text=True)
    assert all(name in text for name in names[:-1])
    assert "incomplete: 19 of 20" in text
    assert b"Type 3" not in subprocess.check_output([pdffonts, tmp_path / "a.pdf"])


def test_the_suffix_chooses_the_format(awkward_run, tmp_path):
    raycert("report", awkward_run, "--plot", tmp_path / "new" / "a.PNG", "--figure", "p_lower")
    assert Image.open(io.BytesIO((tmp_path / "new" / "a.PNG").read_bytes())).format == "PNG"


def test_the_same_report_gives_the_same_bytes(awkward_run):
    first, second = (
        figures.draw(Report([read_results(awkward_run)]), "envelope", "svg", Layout()) for _ in "12"
    )
    assert first == second
    assert re.search(rb"<svg\b", first)
    assert b"<b>" not in first


def test_an_adaptive_curve_is_faint_past_the_last_radius_sampled_for(tmp_path):
    results = make_run(tmp_path, Chosen([1, 0], scheme="adaptive"), radii={"l2": [0.3, 9]}, **NP)
    (axes,) = panels(results, "curves")
    firm, faint, dots = axes.lines
    np.testing.assert_equal(height(firm, [0.2, 0.301]), [50, np.nan])
    np.testing.assert_equal(height(faint, [0.2, 0.301]), [np.nan, 50])
    assert dots.get_xydata().tolist() == [[0.3, 50]]

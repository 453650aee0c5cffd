"""What shares a panel, what the legend says, and the figure's size, range and fonts."""

import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image

from raycert import InputError, open_run
from raycert.analysis.results import read_results
from raycert.report import figures
from raycert.report.layout import Layout
from raycert.report.report import Report
from tests.runs import Chosen, make_run, raycert

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NP = {"certificates": "neyman_pearson"}
SIGMA = "\N{GREEK SMALL LETTER SIGMA}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Of ten examples, the seeds of `a` get 5, 6 and 7 right under the weaker noise."""
    folder = tmp_path_factory.mktemp("layout")
    cells = (
        Chosen([1] * (least + seed) + [0] * (10 - least - seed), model, scale=s, model_seed=seed)
        for model, s, least in [("a", 0.25, 5), ("a", 1.0, 1), ("b", 0.25, 7), ("b", 1.0, 3)]
        for seed in range(3)
    )
    make_run(folder, *cells, **NP)
    return open_run(folder)


def titles_and_legend(figure):
    legend = figure.axes[0].get_legend()
    names = [text.get_text() for text in legend.get_texts()] if legend else []
    return [axes.get_title("left") for axes in figure.axes], names


def band_at(band, radius):
    x, y = np.concatenate([path.vertices for path in band.get_paths()]).T
    return y[x == radius].min(), y[x == radius].max()


@pytest.mark.parametrize(
    ("panels", "titles", "legend"),
    [
        (None, [""], [f"{model}, {SIGMA}={s}" for model in "ab" for s in (0.25, 1)]),
        ("model", ["a", "b"], [f"{SIGMA}=0.25", f"{SIGMA}=1"]),
        ("noise", [f"{SIGMA}=0.25", f"{SIGMA}=1"], ["a", "b"]),
        (["noise", "model"], [f"{model}, {SIGMA}={s}" for model in "ab" for s in (0.25, 1)], []),
    ],
)
def test_the_legend_names_what_the_panels_do_not(run, panels, titles, legend):
    assert titles_and_legend(run.plot(panels=panels)) == (titles, legend)


def test_seeds_are_a_line_inside_a_band_of_one_deviation(run):
    axes = run.plot(panels="model").axes[0]
    assert np.interp(0.25, *axes.lines[0].get_data()) == pytest.approx(60)
    assert band_at(axes.collections[0], 0.25) == pytest.approx((50, 70))
    assert not run.plot(intervals=False).axes[0].collections


def test_each_seed_is_a_line_in_its_models_colour(run):
    figure = run.plot(each_seed=True, panels="noise")
    lines = figure.axes[0].lines[::3]
    assert [line.get_ydata()[0] for line in lines] == pytest.approx([50, 60, 70, 70, 80, 90])
    assert len({line.get_color() for line in lines}) == 2
    assert titles_and_legend(figure)[1] == ["a", "b"]


def test_envelopes_can_share_a_panel(run):
    figure = run.plot(figure="envelope", panels="none")
    (axes,) = figure.axes
    heights = [np.interp([0.25, 1], *line.get_data()) for line in axes.lines[::2]]
    np.testing.assert_allclose(heights, [[60, 20], [80, 40]])
    assert band_at(axes.collections[0], 1) == pytest.approx((10, 30))
    assert titles_and_legend(figure)[1] == ["a", "b"]


def test_a_sized_figure_has_that_size_and_holds_all_that_is_drawn(run):
    figure = run.plot(panels="noise", size=(5.5, 2.4), radius_range=(0.5, 2))
    assert figure.get_size_inches().tolist() == [5.5, 2.4]
    figure.draw_without_rendering()
    (legend,), (caption,) = figure.legends, figure.texts
    boxes = [each.get_tightbbox() for each in (caption, legend, *figure.axes)]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(figure.bbox.count_contains(box.get_points()) == 2 for box in boxes)
    for axes in figure.axes:
        assert axes.get_xlim() == (0.5, 2)
        assert min(axes.get_position().size) > 0.35


@pytest.mark.slow
def test_the_file_has_the_size_that_was_asked_for(run, tmp_path):
    raycert("report", run.uri, "--plot", tmp_path / "a.png", "--size", "3.3x3")
    image = Image.open(tmp_path / "a.png")
    assert np.divide(image.size, image.info["dpi"]) == pytest.approx([3.3, 3], abs=0.01)


def test_an_imported_log_adds_nothing_unknown_to_the_legend(tmp_path):
    (tmp_path / "theirs.tsv").write_text("idx\tlabel\tpredict\tradius\n0\t0\t0\t0.5\n")
    raycert("import", tmp_path / "theirs.tsv", "--output", tmp_path / "log")
    ours = make_run(tmp_path / "run", Chosen([1], "ours"), **NP)
    report = Report([read_results(tmp_path / "log"), ours])
    figure = figures.plot(report, "curves", None, Layout())
    assert titles_and_legend(figure)[1] == ["theirs", f"ours, {SIGMA}=0.5"]
    assert "Where it is recorded: toy, Gaussian noise" in " ".join(figure.get_supxlabel().split())


def test_a_character_that_the_usual_font_lacks_comes_from_another(tmp_path):
    name = "\N{CIRCLED LATIN CAPITAL LETTER A}"  # in STIX, which matplotlib ships
    usual = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    assert ord(name) not in usual.get_charmap()
    make_run(tmp_path, Chosen([1], name), Chosen([1], "b"), **NP)
    axes = Figure().subplots(2)
    open_run(tmp_path).plot(axes, panels="model").draw_without_rendering()  # a box would warn
    assert axes[0].get_title() == name


def test_a_missing_font_is_named(tmp_path, monkeypatch):
    shipped = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", shipped)
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    make_run(tmp_path, Chosen([1], "模型 ไทย"), **NP)
    result = raycert("report", tmp_path, "--plot", tmp_path / "a.svg", columns=200)
    assert "install Noto Sans Thai and Noto Sans CJK" in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--size", "3"], "like 3.3x2.5"),
        (["--size", "800x600"], "in inches"),
        (["--size", "2x2", "--panels", "model"], "cannot hold 2 panels"),
        (["--radius-range", "2:1"], "rise from 0"),
        (["--radius-range", "0:1", "--figure", "p_lower"], "no radii"),
        (["--panels", "none", "--panels", "model"], "give it alone"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(run, tmp_path, flags, cause):
    result = raycert("report", run.uri, "--plot", tmp_path / "a.pdf", *flags)
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert cause in " ".join(result.stderr.split())


def test_python_refuses_unknown_panels(run):
    with pytest.raises(InputError, match="choose from model"):
        run.plot(panels="sigma")

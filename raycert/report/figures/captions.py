"""The small print under a figure."""

from collections.abc import Sequence

from raycert.analysis.curves import subsets
from raycert.analysis.seeds import Series
from raycert.report.figures.panels import Panels
from raycert.report.naming import left_unsaid
from raycert.report.setting import in_common

ABOUT_DOTS = "Adaptive sampling stopped for the dots: the rest are lower bounds."
ABOUT_INTERVALS = "pointwise 95% intervals over the choice of test inputs"
ABOUT_DEVIATIONS = "±1 sample standard deviation over seeds"


def about_bands(kinds: dict[str, bool]) -> str:
    drawn = [kind for kind, is_drawn in kinds.items() if is_drawn]
    return f"Bands: {' or, for a single model, '.join(drawn)}." if drawn else ""


def caption_of(
    series: Sequence[Series],
    panels: Panels,
    *about_drawing: str,
    left_out: Sequence[str] = (),
    is_model_named: bool = True,
    has_radii: bool = True,
) -> list[str]:
    """First what all series share, then what is drawn, then what limits it."""
    shown = panels.shown if is_model_named else panels.labels
    shared = in_common(series, [*shown, *left_out], symbols=True)
    sentences = [f"{shared}." if shared else "", left_unsaid(series), *about_drawing]
    if panels.shares_colors:
        sentences.append("Each seed has a line of its own.")
    if any(each.missing for each in series):
        sentences.append("INCOMPLETE: examples with no result count as not certified.")
    if len(subsets(series)) > 1:
        sentences.append("The curves are not known to share the same examples.")
    if has_radii and any(each.first.within_bounds for each in series):
        sentences.append("Within bounds: only for attacks that stay within the data's bounds.")
    if has_radii and any(each.first.vacuous for each in series):
        sentences.append("KL and Rényi give radius 0 under uniform noise.")
    return sentences

"""The signs that qualify an entry, and the notes that explain them."""

from collections.abc import Iterable

from raycert.analysis.seeds import Series
from raycert.report.table import Row

OUT_OF_REACH, VACUOUS, INCOMPLETE, LOWER_BOUND = "-", "n/a", "*", "+"
OF_LOWER_BOUNDS = "?"
LEGEND = {
    OUT_OF_REACH: "out of reach: even n unanimous votes would not certify this radius.",
    VACUOUS: "this certificate gives radius 0 under this noise, whatever the votes.",
    INCOMPLETE: "INCOMPLETE: examples with no result count as not certified.",
    LOWER_BOUND: "a lower bound: adaptive sampling did not stop for it, and more draws could "
    "raise it.",
    OF_LOWER_BOUNDS: "a difference of adaptive lower bounds, which more draws could change.",
}
ABOUT_DEVIATIONS = "Entries with ± are the mean and the sample standard deviation over seeds."


def mark_of(series: Series, lower_bound: bool) -> str:
    return INCOMPLETE if series.missing else LOWER_BOUND if lower_bound else ""


def legend(rows: Iterable[Row]) -> list[str]:
    values = [value for row in rows for value in row.values]
    used = {sign for value in values for sign in (value.text, value.mark)}
    notes = [f"({sign}) {meaning}" for sign, meaning in LEGEND.items() if sign in used]
    return [ABOUT_DEVIATIONS] * any(value.deviation for value in values) + notes

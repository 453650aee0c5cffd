"""The tables of certified accuracy, and of what stands behind it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import compress

from raycert.analysis.curves import Curve, varying
from raycert.analysis.seeds import Estimate, Series
from raycert.report.marks import OUT_OF_REACH, VACUOUS, legend, mark_of
from raycert.report.report import Report
from raycert.report.setting import examples_of, in_common, settings_of
from raycert.report.table import Row, Table, Value
from raycert.report.wording import fixed, percent, radius_name, rounded_down

MOST_RADII = 24  # in a short table
ABOUT_AVERAGE_RADIUS = (
    "The average radius is over all planned examples, with 0 for those not certified."
)


def short_tables(report: Report) -> list[Table]:
    """The certified accuracy alone, at no more radii than a glance takes in."""
    return [
        accuracy_table(
            report.in_norm(norm), grid[:: math.ceil(len(grid) / MOST_RADII)], intervals=False
        )
        for norm, grid in report.grids.items()
    ]


def accuracy_table(series: Sequence[Series], grid: Sequence[float], *, intervals: bool) -> Table:
    """One norm's table. The best entry of each column is marked, by dataset and units."""
    estimates = [each.accuracy(grid) for each in series]
    values = [
        _accuracy_values(each, grid, row, intervals=intervals)
        for each, row in zip(series, estimates, strict=True)
    ]
    values = with_bests(values, estimates, [each.labels["dataset"] for each in series])
    names = [radius_name(radius) for radius in grid]
    if len({examples_of(each) for each in series}) > 1:
        names.insert(0, "examples")
        values = [[Value(examples_of(s)), *row] for s, row in zip(series, values, strict=True)]
    return _table(f"Certified accuracy (%) at each {series[0].norm} radius", series, names, values)


def summary_table(series: Sequence[Series]) -> Table:
    names = ["examples", "abstained (%)", "average radius", "radius limit", "draws", "alpha"]
    values = [
        [
            Value(examples_of(each)),
            _abstained(each),
            radius_value(each),
            Value("" if each.first.reach is None else rounded_down(each.first.reach)),
            Value(settings_of(each)[1]),
            Value(settings_of(each)[2].removeprefix("alpha=")),
        ]
        for each in series
    ]
    columns = [{value.text for value in column} for column in zip(*values, strict=True)]
    # The last two are in the subtitle where all rows share them.
    known = [any(texts) for texts in columns[:-2]] + [len(texts) > 1 for texts in columns[-2:]]
    names, values = list(compress(names, known)), [list(compress(row, known)) for row in values]
    notes = [ABOUT_AVERAGE_RADIUS]
    if "radius limit" in names:
        notes.append("The radius limit is the largest radius that n draws could certify.")
    if any(each.stopped_early for each in series):
        notes.append("Adaptive votes give no abstention rate: hopeless examples are dropped early.")
    return _table(f"Abstentions and {series[0].norm} radii", series, names, values, notes)


def share_value(series: Series, share: Estimate, *, up: bool = False) -> Value:
    """In percent. A deviation is always rounded up."""
    if share.out_of_reach:
        return Value(VACUOUS if series.first.vacuous else OUT_OF_REACH)
    decimals = decimals_for(series.first)
    value = Value(percent(share.mean, decimals, up=up), mark_of(series, share.lower_bound))
    if share.deviation is None:
        return value
    return value._replace(deviation=percent(Fraction(repr(share.deviation)), decimals, up=True))


def radius_value(series: Series, decimals: int | None = None) -> Value:
    """The average radius: to three digits, or to these decimals."""
    radius = series.average_radius
    mean = float(radius.mean)
    text = rounded_down(mean) if decimals is None else fixed(mean, decimals)
    value = Value(text, mark_of(series, radius.lower_bound))
    if radius.deviation is None:
        return value
    return value._replace(deviation=fixed(radius.deviation, len(text.partition(".")[2]), up=True))


def with_bests(
    values: Sequence[Sequence[Value]],
    estimates: Sequence[Sequence[Estimate]],
    contests: Sequence[object],
) -> list[list[Value]]:
    """Marks each column's highest among the rows of one contest, if it has several."""
    rivals = defaultdict(list)
    for contest, row in zip(contests, estimates, strict=True):
        rivals[contest].append([estimate.mean for estimate in row])
    bests = {
        contest: [max(column) if len(rows) > 1 else None for column in zip(*rows, strict=True)]
        for contest, rows in rivals.items()
    }
    return [
        [
            value._replace(best=0 < estimate.mean == most)
            for value, estimate, most in zip(its_values, row, bests[contest], strict=True)
        ]
        for its_values, row, contest in zip(values, estimates, contests, strict=True)
    ]


def decimals_for(curve: Curve) -> int:
    return 1 if curve.cell.examples <= 1000 else 2


def labels_of(series: Series, shown: Sequence[str]) -> list[str]:
    """A blank would read as a repeat of the row above."""
    return [series.labels[name] or ("no seeds" if name == "seed" else "unknown") for name in shown]


def _accuracy_values(
    series: Series, grid: Sequence[float], estimates: Sequence[Estimate], *, intervals: bool
) -> list[Value]:
    values = [share_value(series, estimate) for estimate in estimates]
    if series.is_mean or not intervals:
        return values
    decimals = decimals_for(series.first)
    for at, entry in enumerate(series.first.entries(grid)):
        if not entry.out_of_reach:
            low, high = entry.ci_low, entry.ci_high
            values[at] = values[at]._replace(
                detail=f"[{percent(low, decimals)}, {percent(high, decimals, up=True)}]",
                brief=f"{percent(low, decimals - 1)}-{percent(high, decimals - 1, up=True)}",
            )
    return values


def _abstained(series: Series) -> Value:
    share = series.abstained
    return Value("") if share is None else share_value(series, share, up=True)


def _table(
    title: str,
    series: Sequence[Series],
    names: Sequence[str],
    values: Sequence[Sequence[Value]],
    notes: Sequence[str] = (),
) -> Table:
    shown = varying(series) or ["model"]
    rows = [Row(labels_of(each, shown), row) for each, row in zip(series, values, strict=True)]
    return Table(title, in_common(series, shown), shown, names, rows, [*legend(rows), *notes])

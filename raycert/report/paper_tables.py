"""Tables as papers print them: clean accuracy and average radius first, and no intervals."""

# ruff: noqa: RUF001  (Greek letters are meant)

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from raycert.analysis.classes import by_class
from raycert.analysis.compare import Envelope
from raycert.analysis.seeds import Series
from raycert.report.accuracy_tables import (
    ABOUT_AVERAGE_RADIUS,
    radius_value,
    share_value,
    with_bests,
)
from raycert.report.comparison_tables import best_levels, best_values, parameter_of
from raycert.report.marks import legend
from raycert.report.naming import differing, for_print, left_unsaid, norm_symbol, with_sigma
from raycert.report.setting import examples_of, in_common, settings_of
from raycert.report.table import Row, Table, Value
from raycert.report.wording import radius_name

ABOUT_CLEAN = (
    "Clean accuracy is the smoothed classifier's on unperturbed inputs, where an abstention counts "
    "as wrong."
)
ABOUT_ENVELOPE = (
    "Each radius takes the noise level with the highest accuracy there, which is chosen on the "
    "test inputs. No single classifier reaches a whole row."
)
NOT_RECORDED = "not recorded"


def paper_table(series: Sequence[Series], grid: Sequence[float]) -> Table:
    """Models compete within each level of noise. A model that is alone competes with itself."""
    title = f"Certified accuracy at each {norm_symbol(series[0].norm)} radius"
    printed = [for_print(each) for each in series]
    shown = differing(printed) or ["model"]
    groups = [name for name in shown if name in ("dataset", "measure", "noise", "certificate")]
    has_rivals = len({_texts(each, groups) for each in printed}) < len(printed)
    if not has_rivals:
        printed = _by_level(printed, [name for name in shown if name != "noise"])
        datasets = [each.labels["dataset"] if "dataset" in shown else "" for each in printed]
        return _table(title, printed, grid, shown, datasets)
    printed = _by_level(printed, [name for name in groups if name != "noise"])
    contests = [_texts(each, groups) for each in printed]
    rivals = [name for name in shown if name not in groups]
    table = _table(title, printed, grid, [*groups, *rivals], contests)
    # In one column, because formats that save width make headings of all labels but the last.
    rows = [
        Row([*contest, ", ".join(row.labels[len(groups) :])], row.values)
        for contest, row in zip(contests, table.rows, strict=True)
    ]
    return replace(table, label_names=[*groups, ", ".join(rivals)], rows=rows)


def _by_level(series: Sequence[Series], within: Sequence[str]) -> list[Series]:
    """From the weakest noise up, among those that agree in these labels."""
    order = list(dict.fromkeys(_texts(each, within) for each in series))
    return sorted(series, key=lambda each: (order.index(_texts(each, within)), each.cell.std or 0))


def class_table(
    series: Sequence[Series], grid: Sequence[float], class_names: Mapping[str, Mapping[int, str]]
) -> Table:
    """`class_names` has each run's names of its classes."""
    printed = [for_print(each) for each in series]
    shown = differing(printed)
    classes, contests = [], []
    for each in printed:
        for label, of_class in by_class(each):
            name = class_names[each.first.run].get(label, str(label))
            classes.append(replace(of_class, labels=each.labels | {"class": name}))
            contests.append((label, each.labels["dataset"] if "dataset" in shown else ""))
    title = f"Certified accuracy of each class at each {norm_symbol(series[0].norm)} radius"
    table = _table(title, classes, grid, [*shown, "class"], contests)
    return replace(table, subtitle=in_common(printed, shown, symbols=True))


def paper_envelope_table(envelopes: Sequence[Envelope], grid: Sequence[float]) -> Table:
    """Cohen, Rosenfeld and Kolter's Table 1, with the radii across."""
    levels = [level for envelope in envelopes for level in envelope.levels]
    grid = _within_reach(levels, grid)
    firsts = [for_print(envelope.levels[0]) for envelope in envelopes]
    shown = [name for name in differing(firsts) if name != "noise"]
    rows = [
        Row([*_texts(first, shown), name], values)
        for first, envelope in zip(firsts, envelopes, strict=True)
        for name, values in _envelope_lines(envelope, grid)
    ]
    radius = f"{norm_symbol(levels[0].norm)} radius"
    return Table(
        f"Certified accuracy of the best noise level at each {radius}",
        in_common([for_print(level) for level in levels], [*shown, "noise"], symbols=True),
        [*shown, ""],
        [radius_name(radius) for radius in grid],
        rows,
        [*filter(None, [left_unsaid(firsts)]), *legend(rows), ABOUT_ENVELOPE, ABOUT_CLEAN],
        radius_heading=radius,
    )


def _envelope_lines(envelope: Envelope, grid: Sequence[float]) -> Iterator[tuple[str, list[Value]]]:
    names = list(best_levels(envelope, grid))
    cleans = [share_value(level, level.clean_accuracy) for level in envelope.levels]
    winners = zip(envelope.winners(grid), names, strict=True)
    yield f"best {with_sigma(parameter_of(envelope))}", [Value(name) for name in names]
    yield "certified (%)", list(best_values(envelope, grid))
    yield "clean (%)", [cleans[winner] if name else Value("") for winner, name in winners]


def _table(
    title: str,
    series: Sequence[Series],
    grid: Sequence[float],
    shown: Sequence[str],
    contests: Sequence[object],
) -> Table:
    grid = _within_reach(series, grid)
    if len(grid) > 1 and all(s.accuracy([0])[0] == s.clean_accuracy for s in series):
        grid = [radius for radius in grid if radius]  # its column would repeat the clean accuracy
    decimals = _radius_decimals(series)
    estimates = [[s.clean_accuracy, s.average_radius, *s.accuracy(grid)] for s in series]
    values = [
        [share_value(s, clean), radius_value(s, decimals), *(share_value(s, e) for e in at_radii)]
        for s, (clean, _, *at_radii) in zip(series, estimates, strict=True)
    ]
    values = _without_unsure_bests(with_bests(values, estimates, contests), contests)
    settings = _differing_settings(series)
    leading = [*settings, "clean (%)", "avg. radius"]
    rows = [
        Row(_texts(each, shown), [*(Value(texts[at]) for texts in settings.values()), *values[at]])
        for at, each in enumerate(series)
    ]
    notes = [left_unsaid(series), *legend(rows), ABOUT_CLEAN, ABOUT_AVERAGE_RADIUS]
    return Table(
        title,
        in_common(series, shown, symbols=True),
        shown,
        [*leading, *map(radius_name, grid)],
        rows,
        list(filter(None, notes)),
        radius_heading=f"certified (%) at {norm_symbol(series[0].norm)} radius",
        leading=leading,
    )


def _without_unsure_bests(
    values: Sequence[Sequence[Value]], contests: Sequence[object]
) -> list[list[Value]]:
    """No entry is the best where more votes could raise a rival."""
    rows = list(zip(contests, values, strict=True))
    unsure = {(contest, at) for contest, row in rows for at, value in enumerate(row) if value.mark}
    return [
        [v._replace(best=v.best and (contest, at) not in unsure) for at, v in enumerate(row)]
        for contest, row in rows
    ]


def _differing_settings(series: Sequence[Series]) -> dict[str, list[str]]:
    """Columns for what makes rows less comparable. A log's unknown n is no difference."""
    columns = {
        "examples": [examples_of(each) for each in series],
        "n": [f"{each.cell.n:,}" if each.cell.n else "" for each in series],
        "α": [settings_of(each)[2].removeprefix("alpha=") for each in series],
    }
    is_by_class = "class" in series[0].labels
    return {
        name: texts
        for name, texts in columns.items()
        if len(set(texts) - {""}) > 1 or (is_by_class and name == "examples")
    }


def _within_reach(series: Sequence[Series], grid: Sequence[float]) -> list[float]:
    """Without the radii that no row could reach, unless that is all of them."""
    reach = max(math.inf if each.first.reach is None else each.first.reach for each in series)
    return [radius for radius in grid if radius < reach] or list(grid)


def _radius_decimals(series: Sequence[Series]) -> int:
    """Three, or as many as give the largest average radius three digits."""
    largest = max(float(each.average_radius.mean) for each in series) or 1
    return max(3, 2 - math.floor(math.log10(largest)))


def _texts(series: Series, shown: Sequence[str]) -> tuple[str, ...]:
    blanks = {"seed": "no seeds", "certificate": "as logged"}
    return tuple(series.labels[n] or blanks.get(n, f"{n} {NOT_RECORDED}") for n in shown)

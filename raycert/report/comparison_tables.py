"""The tables that set series against each other: envelopes and paired differences."""

from collections.abc import Callable, Iterator, Sequence

from raycert.analysis.compare import Comparison, Difference, Envelope
from raycert.analysis.curves import name_of, varying
from raycert.maths.measures import MEASURES
from raycert.report.accuracy_tables import decimals_for, labels_of, share_value
from raycert.report.marks import INCOMPLETE, LOWER_BOUND, OF_LOWER_BOUNDS, OUT_OF_REACH, legend
from raycert.report.setting import in_common
from raycert.report.table import Row, Table, Value
from raycert.report.wording import percent, radius_name

ABOUT_PAIRS = (
    "Paired differences compare two models example by example, with an approximate 95% "
    "interval. Bold marks those that pass McNemar's exact test at 5%, each taken alone."
)
ABOUT_MEANS = (
    "A difference of means has an approximate 95% interval (Welch's) over both the test inputs "
    "and the seeds, and is bold where that leaves out 0, each taken alone."
)


def envelope_table(
    envelopes: Sequence[Envelope], grid: Sequence[float], spelled: Callable[[str], str]
) -> Table:
    """`spelled` gives the name of a noise's parameter as the format prints it."""
    firsts = [envelope.levels[0] for envelope in envelopes]
    shown = [label for label in varying(firsts) if label != "noise"]
    rows = []
    for first, envelope in zip(firsts, envelopes, strict=True):
        noise = f"{first.cell.measure} ({spelled(parameter_of(envelope))})"
        details = [f"({level})" if level else "" for level in best_levels(envelope, grid)]
        values = [
            value._replace(detail=detail, brief=detail)
            for value, detail in zip(best_values(envelope, grid), details, strict=True)
        ]
        rows.append(Row([*labels_of(first, shown), noise], values))
    note = (
        "The envelope takes each radius from the noise level that wins there, in parentheses. It "
        "belongs to no single classifier, and is chosen on the test inputs: it has no interval."
    )
    return Table(
        f"Envelope over noise levels (%) at each {firsts[0].norm} radius: no single classifier",
        in_common([level for each in envelopes for level in each.levels], [*shown, "noise"]),
        [*shown, "noise"],
        [radius_name(radius) for radius in grid],
        rows,
        [*legend(rows), note],
    )


def parameter_of(envelope: Envelope) -> str:
    """What its levels are named by."""
    if all(level.cell.level_name.startswith("std") for level in envelope.levels):
        return "std"
    return MEASURES[str(envelope.levels[0].cell.measure)].parameter


def best_levels(envelope: Envelope, grid: Sequence[float]) -> Iterator[str]:
    """Empty at a radius where nothing is certified."""
    field = "std" if parameter_of(envelope) == "std" else "scale"
    for winner, share in zip(envelope.winners(grid), envelope.mean(grid), strict=True):
        yield f"{getattr(envelope.levels[winner].cell, field):g}" if share else ""


def best_values(envelope: Envelope, grid: Sequence[float]) -> Iterator[Value]:
    """Marked if any level is, since more votes could make that level win."""
    columns = zip(*(level.accuracy(grid) for level in envelope.levels), strict=True)
    is_incomplete = any(level.missing for level in envelope.levels)
    for winner, estimates in zip(envelope.winners(grid), columns, strict=True):
        if all(estimate.out_of_reach for estimate in estimates):
            yield Value(OUT_OF_REACH)
            continue
        lower_bound = any(estimate.lower_bound for estimate in estimates)
        value = share_value(envelope.levels[winner], estimates[winner]._replace(out_of_reach=False))
        yield value._replace(
            mark=INCOMPLETE if is_incomplete else LOWER_BOUND if lower_bound else ""
        )


def difference_table(comparisons: Sequence[Comparison], grid: Sequence[float]) -> Table:
    series = [side for each in comparisons for side in (each.series, each.baseline)]
    shown = varying(series)
    rows = []
    for each in comparisons:
        apart = [n for n in shown if each.series.labels[n] != each.baseline.labels[n]]
        who = f"{name_of(each.series, apart)} minus {name_of(each.baseline, apart)}"
        setting = name_of(each.series, [n for n in shown if n not in apart])
        values = [_difference(each, found) for found in each.differences(grid)]
        rows.append(Row([who, setting], values))
    names = ["models", "setting"][: 1 + any(row.labels[1] for row in rows)]
    rows = sorted((Row(r.labels[: len(names)], r.values) for r in rows), key=lambda r: r.labels[0])
    notes = dict.fromkeys(ABOUT_MEANS if each.is_of_means else ABOUT_PAIRS for each in comparisons)
    title = f"Paired difference (points) at each {series[0].norm} radius"
    columns = [radius_name(radius) for radius in grid]
    return Table(title, in_common(series, shown), names, columns, rows, [*legend(rows), *notes])


def _difference(comparison: Comparison, found: Difference) -> Value:
    reaches = comparison.series.first.reach, comparison.baseline.first.reach
    if all(reach is not None and found.radius >= reach for reach in reaches):
        return Value(OUT_OF_REACH)
    decimals = decimals_for(comparison.series.first)
    low, high = found.ci_low, found.ci_high
    return Value(
        f"{100 * found.difference:+.{decimals}f}",
        OF_LOWER_BOUNDS if found.lower_bounds else "",
        best=found.p_value <= 0.05,
        detail=f"[{percent(low, decimals)}, {percent(high, decimals, up=True)}]",
        brief=f"[{percent(low, decimals - 1)},{percent(high, decimals - 1, up=True)}]",
    )

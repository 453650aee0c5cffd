"""The tables of certified accuracy, and of what stands behind it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import compress

from raycert.analysis.compare import Difference, Envelope, Pair, envelopes, pairs
from raycert.analysis.curves import Curve, Entry, name_of, varying
from raycert.maths.measures import MEASURES
from raycert.report.report import Report
from raycert.report.table import Row, Table, Value
from raycert.report.wording import counted, percent, radius_name, rounded_down

OUT_OF_REACH, VACUOUS, INCOMPLETE, LOWER_BOUND = "-", "n/a", "*", "+"
OF_LOWER_BOUNDS = "?"
MOST_RADII = 24  # in a short table
LEGEND = {
    OUT_OF_REACH: "out of reach: even n unanimous votes would not certify this radius.",
    VACUOUS: "this certificate gives radius 0 under this noise, whatever the votes.",
    INCOMPLETE: "INCOMPLETE: examples with no result count as not certified.",
    LOWER_BOUND: "a lower bound: adaptive sampling did not stop for it, and more draws could "
    "raise it.",
    OF_LOWER_BOUNDS: "a difference of adaptive lower bounds, which more draws could change.",
}


def all_tables(report: Report, *, intervals: bool) -> list[Table]:
    tables = []
    for norm, grid in report.grids.items():
        curves = report.in_norm(norm)
        tables.append(accuracy_table(curves, grid, intervals=intervals))
        tables.append(summary_table(curves))
        if found := envelopes(curves):
            tables.append(envelope_table(found, grid))
        if paired := pairs(curves):
            tables.append(difference_table(paired, grid))
    return tables


def short_tables(report: Report) -> list[Table]:
    """The certified accuracy alone, at no more radii than a glance takes in."""
    return [
        accuracy_table(
            report.in_norm(norm), grid[:: math.ceil(len(grid) / MOST_RADII)], intervals=False
        )
        for norm, grid in report.grids.items()
    ]


def accuracy_table(curves: Sequence[Curve], grid: Sequence[float], *, intervals: bool) -> Table:
    """One norm's table. The best entry of each column is marked, by dataset and units."""
    entries = [curve.entries(grid) for curve in curves]
    rivals: dict[str, list[list[float]]] = defaultdict(list)
    for curve, row in zip(curves, entries, strict=True):
        rivals[curve.labels["dataset"]].append([entry.certified_accuracy for entry in row])
    best = {
        dataset: [max(column) if len(rows) > 1 else None for column in zip(*rows, strict=True)]
        for dataset, rows in rivals.items()
    }
    values = [
        [
            accuracy_value(curve, entry, intervals=intervals)._replace(
                best=0 < entry.certified_accuracy == most
            )
            for entry, most in zip(row, best[curve.labels["dataset"]], strict=True)
        ]
        for curve, row in zip(curves, entries, strict=True)
    ]
    names = [radius_name(radius) for radius in grid]
    if len({examples_of(curve) for curve in curves}) > 1:
        names.insert(0, "examples")
        values = [[Value(examples_of(c)), *row] for c, row in zip(curves, values, strict=True)]
    return _table(f"Certified accuracy (%) at each {curves[0].norm} radius", curves, names, values)


def summary_table(curves: Sequence[Curve]) -> Table:
    names = ["examples", "abstained (%)", "average radius", "radius limit", "draws", "alpha"]
    values = [
        [
            Value(examples_of(curve)),
            _abstained(curve),
            Value(rounded_down(curve.average_radius), mark_of(curve, curve.stopped_early)),
            Value("" if curve.reach is None else rounded_down(curve.reach)),
            Value(_settings(curve)[1]),
            Value(_settings(curve)[2].removeprefix("alpha=")),
        ]
        for curve in curves
    ]
    columns = [{value.text for value in column} for column in zip(*values, strict=True)]
    # The last two are in the subtitle where all rows share them.
    known = [any(texts) for texts in columns[:-2]] + [len(texts) > 1 for texts in columns[-2:]]
    names, values = list(compress(names, known)), [list(compress(row, known)) for row in values]
    notes = ["The average radius is over all planned examples, with 0 for those not certified."]
    if "radius limit" in names:
        notes.append("The radius limit is the largest radius that n draws could certify.")
    if any(curve.stopped_early for curve in curves):
        notes.append("Adaptive votes give no abstention rate: hopeless examples are dropped early.")
    return _table(f"Abstentions and {curves[0].norm} radii", curves, names, values, notes)


def envelope_table(envelopes: Sequence[Envelope], grid: Sequence[float]) -> Table:
    firsts = [envelope.curves[0] for envelope in envelopes]
    shown = [label for label in varying(firsts) if label != "noise"]
    rows = [
        Row([*_labels(first, shown), _best_of(each)], _bests(each, grid))
        for first, each in zip(firsts, envelopes, strict=True)
    ]
    note = (
        "The envelope takes each radius from the noise level that wins there, in parentheses. It "
        "belongs to no single classifier, and is chosen on the test inputs: it has no interval."
    )
    return Table(
        f"Envelope over noise levels (%) at each {firsts[0].norm} radius: no single classifier",
        in_common([curve for each in envelopes for curve in each.curves], [*shown, "noise"]),
        [*shown, "noise"],
        [radius_name(radius) for radius in grid],
        rows,
        [*legend(rows), note],
    )


def difference_table(pairs: Sequence[Pair], grid: Sequence[float]) -> Table:
    curves = [curve for pair in pairs for curve in (pair.curve, pair.baseline)]
    shown = varying(curves)
    rows = []
    for pair in pairs:
        apart = [n for n in shown if pair.curve.labels[n] != pair.baseline.labels[n]]
        who = f"{name_of(pair.curve, apart)} minus {name_of(pair.baseline, apart)}"
        setting = name_of(pair.curve, [n for n in shown if n not in apart])
        values = [_difference(pair, found) for found in pair.differences(grid)]
        rows.append(Row([who, setting], values))
    names = ["models", "setting"][: 1 + any(row.labels[1] for row in rows)]
    rows = sorted((Row(r.labels[: len(names)], r.values) for r in rows), key=lambda r: r.labels[0])
    note = (
        "Paired differences compare two models example by example, with an approximate 95% "
        "interval. Bold marks those that pass McNemar's exact test at 5%, each taken alone."
    )
    title = f"Paired difference (points) at each {curves[0].norm} radius"
    columns = [radius_name(radius) for radius in grid]
    return Table(title, in_common(curves, shown), names, columns, rows, [*legend(rows), note])


def accuracy_value(curve: Curve, entry: Entry, *, intervals: bool) -> Value:
    if entry.out_of_reach:
        return Value(VACUOUS if curve.vacuous else OUT_OF_REACH)
    decimals = decimals_for(curve)
    text = percent(Fraction(entry.certified, curve.cell.examples), decimals)
    value = Value(text, mark_of(curve, entry.lower_bound))
    if not intervals:
        return value
    low, high = entry.ci_low, entry.ci_high
    return value._replace(
        detail=f"[{percent(low, decimals)}, {percent(high, decimals, up=True)}]",
        brief=f"{percent(low, decimals - 1)}-{percent(high, decimals - 1, up=True)}",
    )


def decimals_for(curve: Curve) -> int:
    return 1 if curve.cell.examples <= 1000 else 2


def mark_of(curve: Curve, lower_bound: bool) -> str:
    return INCOMPLETE if curve.missing else LOWER_BOUND if lower_bound else ""


def examples_of(curve: Curve) -> str:
    planned = f"{curve.cell.examples:,}"
    return f"{len(curve.radii):,} of {planned}" if curve.missing else planned


def in_common(curves: Sequence[Curve], shown: Sequence[str]) -> str:
    """What all these curves share, beyond the labels that are `shown` for each."""
    facts = [name_of(curves[0], [n for n in curves[0].labels if n not in (*shown, "run")])]
    for each in zip(*map(_settings, curves), strict=True):
        facts.append(each[0] if len(set(each)) == 1 else "")
    return ", ".join(filter(None, facts))


def legend(rows: Iterable[Row]) -> list[str]:
    used = {sign for row in rows for value in row.values for sign in (value.text, value.mark)}
    return [f"({sign}) {meaning}" for sign, meaning in LEGEND.items() if sign in used]


def _labels(curve: Curve, shown: Sequence[str]) -> list[str]:
    """A blank would read as a repeat of the row above."""
    return [curve.labels[name] or "unknown" for name in shown]


def _settings(curve: Curve) -> tuple[str, str, str]:
    cell = curve.cell
    examples = f"{examples_of(curve)} examples" if curve.missing else ""
    draws = ""
    if cell.n:
        draws = f"{cell.scheme} to n={cell.n:,}" if curve.stopped_early else f"n={cell.n:,}"
    alpha = f"alpha={curve.alpha:g}" if curve.alpha is not None else ""
    return examples or counted(cell.examples, "example"), draws, alpha


def _level_field(envelope: Envelope) -> str:
    by_std = all(curve.cell.level_name.startswith("std") for curve in envelope.curves)
    return "std" if by_std else "scale"


def _best_of(envelope: Envelope) -> str:
    measure = str(envelope.curves[0].cell.measure)
    level = "std" if _level_field(envelope) == "std" else MEASURES[measure].parameter
    return f"{measure} ({level})"


def _bests(envelope: Envelope, grid: Sequence[float]) -> list[Value]:
    values = []
    columns = zip(*(curve.entries(grid) for curve in envelope.curves), strict=True)
    incomplete = any(curve.missing for curve in envelope.curves)
    for winner, entries in zip(envelope.winners(grid), columns, strict=True):
        curve, entry = envelope.curves[winner], entries[winner]
        if all(each.out_of_reach for each in entries):
            values.append(Value(OUT_OF_REACH))
            continue
        level = f"({getattr(curve.cell, _level_field(envelope)):g})" if entry.certified else ""
        lower_bound = any(each.lower_bound for each in entries)
        values.append(
            Value(
                percent(Fraction(entry.certified, curve.cell.examples), decimals_for(curve)),
                INCOMPLETE if incomplete else LOWER_BOUND if lower_bound else "",
                detail=level,
                brief=level,
            )
        )
    return values


def _difference(pair: Pair, found: Difference) -> Value:
    if all(c.reach is not None and found.radius >= c.reach for c in (pair.curve, pair.baseline)):
        return Value(OUT_OF_REACH)
    decimals = decimals_for(pair.curve)
    low, high = found.ci_low, found.ci_high
    return Value(
        f"{100 * found.difference:+.{decimals}f}",
        OF_LOWER_BOUNDS if found.lower_bounds else "",
        best=found.p_value <= 0.05,
        detail=f"[{percent(low, decimals)}, {percent(high, decimals, up=True)}]",
        brief=f"[{percent(low, decimals - 1)},{percent(high, decimals - 1, up=True)}]",
    )


def _abstained(curve: Curve) -> Value:
    if curve.abstained is None:
        return Value("")
    share = Fraction(curve.abstained, curve.cell.examples)
    return Value(percent(share, decimals_for(curve), up=True), mark_of(curve, False))


def _table(
    title: str,
    curves: Sequence[Curve],
    names: Sequence[str],
    values: Sequence[Sequence[Value]],
    notes: Sequence[str] = (),
) -> Table:
    shown = varying(curves) or ["model"]
    rows = [Row(_labels(curve, shown), row) for curve, row in zip(curves, values, strict=True)]
    return Table(title, in_common(curves, shown), shown, names, rows, [*legend(rows), *notes])

"""What a reader must know before trusting a table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from raycert.analysis.curves import name_of, subsets, varying
from raycert.analysis.derive import CellResults
from raycert.analysis.imported import LogResults
from raycert.report.accuracy_tables import MOST_RADII
from raycert.report.report import Report
from raycert.report.units import about_units
from raycert.report.wording import counted, some
from raycert.store.manifest import CellRecord, Record

FIXED_N0 = 100  # Cohen et al.'s selection draws, for the cost of the fixed scheme
MOST_FAILURES = 5


def all_notes(report: Report, *, intervals: bool) -> list[str]:
    explained = about_intervals(report) if intervals else []
    return [*explained, *remarks(report), *cautions(report)]


def essential_notes(report: Report, *, intervals: bool) -> list[str]:
    """Without what the run cost, which has no place under a table that is chosen for print."""
    savings = set(_savings(report))
    return [note for note in all_notes(report, intervals=intervals) if note not in savings]


def short_notes(report: Report) -> list[str]:
    """Those that go with the short tables."""
    is_thinned = any(len(grid) > MOST_RADII for grid in report.grids.values())
    thinned = ["Only some of the radii are shown here. The report has them all."] * is_thinned
    return [*thinned, *all_notes(report, intervals=False)]


def cautions(report: Report) -> list[str]:
    """What is missing, failed or suspect. Empty for a sound and finished run."""
    missing = [*pending(report), *_incomplete(report), *failures(report)]
    return [*missing, *warnings(report), *_subsets(report), *_unequal_seeds(report)]


def remarks(report: Report) -> list[str]:
    """How the numbers came about."""
    vacuous = dict.fromkeys(curve.vacuous for curve in report.curves if curve.vacuous)
    origins = [*_savings(report), *_logs(report), *_joined_runs(report)]
    return [*threats(report), *vacuous, *_precision(report), *origins]


def threats(report: Report) -> Iterator[str]:
    """What the radii assume of the attacker, beyond the norm."""
    bounded = [curve.cell for curve in report.curves if curve.within_bounds]
    if bounded:
        # With units, the width is no range of the data's own values.
        records = [cell for cell in bounded if isinstance(cell, CellRecord) and not cell.units]
        widths = sorted({cell.width for cell in records if cell.width})
        apart = f" (a range of {some([f'{width:.4g}' for width in widths])})" if widths else ""
        yield (
            "Radii 'within bounds' hold only for attacks that stay within the data's bounds"
            f"{apart}."
        )
    yield from about_grids(curve.cell for curve in report.curves)
    yield from about_units((curve.cell for curve in report.curves), report.grids)


def about_grids(cells: Iterable[Record]) -> Iterator[str]:
    grids = {cell.noise_name: cell.levels for cell in cells}
    for levels in sorted(filter(None, set(grids.values()))):
        names = some([name for name in grids if grids[name] == levels], most=3)
        yield f"Under {names}, inputs and attacks are whole multiples of 1/{levels}."


def about_intervals(report: Report) -> list[str]:
    if all(series.is_mean for series in report.series):
        return []  # a mean has a deviation in place of an interval
    alphas = [curve.alpha for curve in report.curves if curve.alpha is not None]
    if all(curve.alpha == 0 for curve in report.curves):
        return [
            "Intervals are exact 95% (Clopper-Pearson) intervals over the choice of test inputs. "
            "The certificates themselves have no alpha."
        ]
    cost = f" = {max(alphas):g}" if alphas else ""
    points = f"{100 * max(alphas):g} points" if alphas else "100 x alpha points"
    return [
        "Intervals are exact 95% (Clopper-Pearson) intervals over the choice of test inputs. They "
        f"leave out alpha: each certificate is false with probability at most alpha{cost}, so true "
        f"robust accuracy can lie up to {points} under the lower end. It can lie anywhere above "
        "the upper end, because not certified does not mean not robust."
    ]


def pending(report: Report) -> Iterator[str]:
    for name, run in report.named_runs.items():
        if run.has_unchecked_votes:
            yield (
                f"UNCHECKED: {name} holds votes that its latest submit did not see, as when one "
                "run is copied over another. They may be another model's: submit again."
            )
        if not run.pending:
            continue
        last = run.pending[-1]
        fate = "is still starting, or was stopped before it could sample"
        if last.refusal:
            fate = f"was refused ({' '.join(last.refusal.split())})"
        yield (
            f"OUTDATED: the submit of {last.started} to {name} {fate}. These results are an "
            "earlier submit's, and 'raycert check' stays undecided until one succeeds."
        )


def _incomplete(report: Report) -> Iterator[str]:
    short = [
        f"{found.cell.title} ({len(found.done):,} of {found.cell.examples:,})"
        for _, found in report.sources
        if len(found.done) < found.cell.examples
    ]
    if short:
        yield f"INCOMPLETE: results are missing in {counted(len(short), 'cell')}: {some(short)}."


def failures(report: Report) -> Iterator[str]:
    for row in report.failures[:MOST_FAILURES]:
        what = "" if row["example"] is None else f", example {row['example']}"
        yield f"Failed: {row['cell']}{what}: {' '.join(row['reason'].split())}"
    if (rest := len(report.failures) - MOST_FAILURES) > 0:
        yield f"Failed: {rest:,} more, which the run's 'failures' table lists."


def warnings(report: Report) -> Iterator[str]:
    cells = defaultdict(list)
    for _, found in report.sources:
        for warning in found.cell.all_warnings:
            cells[warning].append(found.cell.title)
    for warning, names in cells.items():
        yield f"WARNING: {some(names)}: {warning}"


def _subsets(report: Report) -> Iterator[str]:
    groups = subsets(report.series)
    if len(groups) < 2:
        return
    labels = [label for label in varying(report.series) if label != "certificate"] or ["model"]
    told = [
        f"{counted(len(group[0].plan), 'example')}: "
        + some(list(dict.fromkeys(name_of(curve, labels) for curve in group)), most=3)
        for group in groups
    ]
    first, *others = (group[0].plan.select(["example", "label"]) for group in groups)
    if not all(first.equals(other) for other in others):
        why = "DIFFERENT EXAMPLES: these were not tested on the same subset"
    elif sum(not group[0].first.imported for group in groups) > 1:
        why = "DIFFERENT EXAMPLES: the indices and labels are the same, but the inputs differ"
    else:
        why = "Indices and labels match, but a log cannot show that its inputs were the same"
    yield f"{why}, so the groups are not paired. {'. '.join(told)}."


def _unequal_seeds(report: Report) -> Iterator[str]:
    """As when a seed's log or run was left out, or was sampled with other settings."""
    seeded = [series for series in report.series if series.seeds]
    if report.each_seed or not seeded:
        return
    by_model = defaultdict(set)
    for series in seeded:
        by_model[series.labels["run"], series.labels["model"]].add(frozenset(series.seeds))
    counts_differ = len({len(series.seeds) for series in seeded}) > 1
    if not counts_differ and all(len(sets) == 1 for sets in by_model.values()):
        return
    labels = [name for name in varying(seeded) if name not in ("seed", "certificate")] or ["model"]
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for series in seeded:
        names[", ".join(map(str, sorted(series.seeds)))][name_of(series, labels)] = None
    told = [f"{some(list(each), most=3)}: {seeds}" for seeds, each in names.items()]
    yield (
        "UNEQUAL SEEDS: only seeds with the same examples and settings are averaged, and only "
        f"levels with the same seeds share an envelope. {'. '.join(told)}."
    )


def _joined_runs(report: Report) -> Iterator[str]:
    joined = dict.fromkeys(
        f"{series.labels['model']} ({series.labels['run']})"
        for series in report.series
        if len({curve.run for curve in series.curves}) > 1
    )
    if joined:
        yield f"These means take their seeds from several runs: {some(list(joined))}."


def _sampled(report: Report) -> list[CellResults]:
    return [found for _, found in report.sources if isinstance(found, CellResults)]


def _precision(report: Report) -> Iterator[str]:
    shares = defaultdict(list)
    for found in _sampled(report):
        if found.cell.disagreement is not None:
            shares[found.cell.model, found.cell.precision].append(found.cell.disagreement)
    for (model, precision), each in shares.items():
        share = ("up to " if len(each) > 1 else "") + f"{max(each):.2%}"
        yield (
            f"The certificates are about {model} in {precision}, which disagreed with float32 on "
            f"{share} of the noisy inputs tried."
        )


def _savings(report: Report) -> Iterator[str]:
    finished = [
        found
        for found in _sampled(report)
        if found.scheme.stops_early and len(found.done) == found.cell.examples
    ]
    if finished:
        spent = sum(found.draws for found in finished)
        fixed = sum(found.cell.examples * (found.cell.n + FIXED_N0) for found in finished)
        yield (
            f"Adaptive sampling saved {fixed - spent:,} forward passes: it took {spent:,}, where "
            f"the fixed scheme takes {fixed:,} ({fixed / spent:.1f} times as many)."
        )


def _logs(report: Report) -> Iterator[str]:
    if any(curve.imported for curve in report.curves):
        yield (
            "Imported logs (as_logged) have rounded radii and no votes, so raycert has not checked "
            "them."
        )
    if any(curve.counts_equal_radius for curve in report.curves):
        yield "Published logs count radius >= r, as their published tables do."
    charted = {curve.cell.cell_id for curve in report.curves}
    for _, found in report.sources:
        if isinstance(found, LogResults) and found.cell.cell_id not in charted:
            yield f"Left out: {found.cell.title}, a log with only {found.cell.norm} radii."

"""What the rows of a table, or the lines of a figure, have in common."""

# ruff: noqa: RUF001  (Greek letters are meant)

from collections.abc import Sequence

from raycert.analysis.curves import name_of
from raycert.analysis.seeds import Series
from raycert.report.wording import counted


def in_common(series: Sequence[Series], shown: Sequence[str], *, symbols: bool = False) -> str:
    """What all these series share, beyond the labels that are `shown` for each."""
    shared = [
        name
        for name in series[0].labels
        if name not in (*shown, "run") and len({each.labels[name] for each in series}) == 1
    ]
    facts = [name_of(series[0], shared)]
    for texts in zip(*(settings_of(each, symbols=symbols) for each in series), strict=True):
        if len(set(texts)) == 1:
            facts.append(texts[0])
    return ", ".join(filter(None, facts))


def settings_of(series: Series, *, symbols: bool = False) -> tuple[str, str, str]:
    """Its examples, its draws and its alpha."""
    cell, alpha = series.cell, series.first.alpha
    examples = f"{examples_of(series)} examples" if series.missing else ""
    draws = ""
    if cell.n:
        draws = f"{cell.scheme} to n={cell.n:,}" if series.stopped_early else f"n={cell.n:,}"
    about_alpha = "" if alpha is None else f"{'α' if symbols else 'alpha'}={alpha:g}"
    return examples or counted(cell.examples, "example"), draws, about_alpha


def examples_of(series: Series) -> str:
    planned = f"{series.cell.examples:,}"
    if not series.missing:
        return planned
    done = sum(len(curve.radii) for curve in series.curves)
    seeds = f"{len(series.curves)} x " if series.is_mean else ""
    return f"{done:,} of {seeds}{planned}"

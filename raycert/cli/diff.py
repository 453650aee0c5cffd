"""`raycert diff`: what changed between two versions of a model, and what that did."""

import json
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import groupby
from typing import Any

import click

from raycert.analysis.difference import difference_of
from raycert.analysis.results import Results, read_results
from raycert.analysis.versions import PREVIOUS, Version, VersionName, versions_in
from raycert.cli.options import (
    bound_options,
    cell_options,
    questions_of,
    radius_options,
    selection_of,
)
from raycert.cli.show import terminal_width
from raycert.report import notes, terminal
from raycert.report.questions import QuestionFlags
from raycert.report.report import Report
from raycert.report.table import Row, Table, Value
from raycert.report.wording import counted, percent, radius_name

MOST_EXAMPLES = 10
HASH_DIGITS = 12


@click.command()
@click.argument("old")
@click.argument("new", required=False)
@bound_options
@radius_options
@cell_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every example.")
def diff(old: str, new: str | None, as_json: bool, **flags: Any) -> None:
    """Show what changed from OLD to NEW, and which examples gained or lost their certificate.

    Each is a run, RUN@previous or RUN@CELL_ID. One run alone is compared with the version that
    its latest submit replaced. The flags choose among NEW's cells.
    """
    old_name, new_name = VersionName.of(old), VersionName.of(new or old)
    if new is None:
        new_name = VersionName(old_name.run)
        old_name = VersionName(old_name.run, old_name.tag or PREVIOUS)
    runs = {name.run: read_results(name.run) for name in (old_name, new_name)}
    before = _versions(runs[old_name.run], old_name, questions_of(flags))
    after = _versions(runs[new_name.run], new_name, questions_of(flags))
    selection = selection_of(flags)
    selection.verify([version.cell for version in after])
    chosen = {version.cell.cell_id for version in after if selection.keeps(version.cell)}

    found = difference_of(before, after, chosen)
    report = Report(list(runs.values()))
    found["notes"] = [*notes.pending(report), *notes.failures(report)]
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    width = terminal_width()
    blocks = [block for cell in found["cells"] for block in _blocks(cell, width)]
    blocks.append(terminal.render([], _remarks(found), width))
    click.echo("\n\n".join(filter(None, blocks)))


def _versions(run: Results, name: VersionName, questions: QuestionFlags) -> list[Version]:
    """Each under its own settings, except where flags replace them."""
    versions = []
    for version in versions_in(run, name.tag):
        own = run.manifest.model_copy(update={"certify": version.found.certify})
        (asked,) = questions.put_to([replace(run, manifest=own)])
        versions.append(version.asked(asked.manifest.certify))
    return versions


def _blocks(cell: dict[str, Any], width: int) -> Iterator[str]:
    sides = ["{title} in {run}@{cell_id}".format(**cell[side]) for side in ("old", "new")]
    changed = [f"Changed: {_change(**change)}" for change in cell["changes"]]
    lines = [f"Old: {sides[0]}", f"New: {sides[1]}"]
    lines += changed or ["Nothing changed in the weights, the data or the settings."]
    if cell["unpaired"]:
        lines.append(f"NOT PAIRED: {cell['unpaired']}. 'raycert report' shows runs side by side.")
    yield terminal.render([], lines, width)
    for _, rows in groupby(cell["differences"], lambda row: (row["certificate"], row["norm"])):
        yield terminal.render([_table(list(rows))], [], width)


def _change(what: str, old: Any, new: Any) -> str:
    if what.endswith((" removed", " added", " changed")):
        return f"{what}: {new:,}"
    if old is None and new is None:
        return what
    if what.endswith("sha256"):
        old, new = ((value or "none")[:HASH_DIGITS] for value in (old, new))
    return f"{what}: {'not set' if old is None else old} -> {'not set' if new is None else new}"


def _table(rows: list[dict[str, Any]]) -> Table:
    first = rows[0]
    names = ["old (%)", "new (%)", "difference", "95% interval", "gained", "lost"]
    remarks = [
        f"{side.capitalize()} at {radius_name(row['radius'])}: {_some(row[side])}"
        for row in rows
        for side in ("lost", "gained")
        if row[side]
    ]
    if first["difference"] is None:
        remarks.append(
            f"INCOMPLETE: only {first['examples_done']:,} have a result on both sides, and they "
            "are no sample, so there is no difference. The others count as not certified."
        )
    if any(row["lower_bound"] for row in rows):
        remarks.append("+ adaptive sampling did not stop for it, so more draws could change it.")
    title = f"Certified accuracy at each {first['norm']} radius, by {first['certificate']}"
    subtitle = f"Paired on {counted(first['examples'], 'example')}"
    return Table(title, subtitle, ["radius"], names, list(map(_row, rows)), remarks)


def _row(row: dict[str, Any]) -> Row:
    shares = [Fraction(row[f"{side}_certified"], row["examples"]) for side in ("old", "new")]
    paired = [Value("")] * 2
    if row["difference"] is not None:
        interval = f"{percent(row['ci_low'], 2)} to {percent(row['ci_high'], 2, up=True)}"
        mark = "+" if row["lower_bound"] else ""
        paired = [Value(f"{100 * row['difference']:+.2f}", mark), Value(interval)]
    counts = [Value(f"{len(row[side]):,}") for side in ("gained", "lost")]
    values = [*(Value(percent(share, 2)) for share in shares), *paired, *counts]
    return Row([radius_name(row["radius"])], values)


def _some(examples: list[int]) -> str:
    rest = len(examples) - MOST_EXAMPLES
    more = f", and {rest:,} more that --json lists" if rest > 0 else ""
    return ", ".join(map(str, examples[:MOST_EXAMPLES])) + more


def _remarks(found: dict[str, Any]) -> Iterator[str]:
    for side in ("old", "new"):
        for cell in found[f"only_{side}"]:
            yield f"Only in {side.upper()}: {cell['title']} (@{cell['cell_id']})."
    yield from found["notes"]

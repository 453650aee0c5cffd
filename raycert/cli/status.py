"""`raycert status`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from raycert.analysis.results import Results, read_results
from raycert.analysis.status import KILLED, RUNNING, status_of
from raycert.cli.show import terminal_width
from raycert.cli.watch import Watch
from raycert.report import notes, terminal
from raycert.report.report import Report
from raycert.report.table import Row, Table, Value
from raycert.report.wording import counted

MOST_FAILURES = 20


@click.command()
@click.argument("run")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for scripts.")
@click.option("--watch", is_flag=True, help="First follow a running submit until it stops.")
def status(run: str, as_json: bool, watch: bool) -> None:
    """Show the progress and failures of RUN, read from storage."""
    if watch:
        Watch(run).until_it_stops()
    results = read_results(run)
    found = status_of(results)
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    keys = "examples_done", "examples", "failed", "draws"
    rows = [
        Row(
            [source.cell.model_title, source.cell.noise_name],
            [Value(f"{c[k] or 0:,}") for k in keys],
        )
        for source, c in zip(results.sources, found["cells"], strict=True)
    ]
    title = (
        f"{'Complete' if found['complete'] else 'Incomplete'}: {found['examples_done']:,} of "
        f"{found['examples']:,} examples x cells"
    )
    table = Table(title, found["run"], ["model", "noise"], ["done", "of", "failed", "draws"], rows)
    click.echo(terminal.render([table], _notes(results, found), terminal_width()))


def _notes(results: Results, found: dict[str, Any]) -> Iterator[str]:
    if found["last_attempt"]:
        yield _about_last_submit(found["state"], found["last_attempt"])
    yield from notes.pending(Report([results]))
    if superseded := found["superseded_cells"]:
        yield f"Kept, but not in the latest sweep: the votes of {counted(superseded, 'cell')}."
    names = {cell.cell_id: cell.title for cell in results.manifest.cells}
    for failure in found["failures"][:MOST_FAILURES]:
        which = "" if failure["example"] is None else f", example {failure['example']}"
        name = names.get(failure["cell_id"], failure["model"])
        yield f"Failed: {name}{which}: {failure['reason']}"
    if len(found["failures"]) > MOST_FAILURES:
        yield f"All {len(found['failures']):,} failures are in the run's 'failures' table."


def _about_last_submit(state: str, last: dict[str, Any]) -> str:
    if last["finished"]:
        now = " A command is writing to the run now." if state == RUNNING else ""
        return f"The last submit ended at {last['finished']}: {last['outcome']}.{now}"
    seen = last["updated"] or last["started"]
    if state == KILLED:
        return f"The last submit was killed, and last wrote at {seen}. The same command resumes it."
    return f"A submit is running. It last wrote at {seen}."

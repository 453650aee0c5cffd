"""Tables as lines of text. rich draws them, and one that is too wide is folded, never cut."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import rich.table
from click import style
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from raycert.report.table import Row, Table, Value, distinct_notes
from raycert.report.wording import printable

GAP = "  "
# Given the terminal's real width, rich would cut numbers to make a table fit.
_UNLIMITED = 1_000_000


def render(tables: Sequence[Table], notes: Iterable[str], width: int) -> str:
    """The text, with styles that `click.echo` drops when it does not write to a terminal."""
    lines = [line for table in tables for line in (*_folded(table, width), "")]
    for note in distinct_notes(tables, notes):
        lines += wrapped(note, width)
    return "\n".join(lines).rstrip()


def wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(
        printable(text),
        width,
        subsequent_indent=GAP,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _folded(table: Table, width: int) -> Iterator[str]:
    """If the table is too wide, its labels become headings and its columns go into blocks."""
    title, subtitle = table.top_lines
    yield from (style(line, bold=True) for line in wrapped(title, width))
    yield from wrapped(subtitle, width)
    table = _with_deviations_in_text(table)
    shown, headings = replace(table, rows=table.grouped_rows()), [""] * len(table.rows)
    value_widths = _value_widths(table)
    if sum(_label_widths(shown)) + sum(value_widths) > width:
        shown, headings = _with_last_label_only(table), table.headings()
    for block in _blocks(value_widths, room=width - sum(_label_widths(shown))):
        part = shown.with_columns(block)
        lines = _drawn(part)
        header = next(lines)
        yield from ("", header, style("-" * cell_len(header), dim=True))
        # A rich table has no cell that spans columns, so the headings go between its lines.
        for heading, row in zip(headings, part.rows, strict=True):
            yield from wrapped(heading, width)
            yield from islice(lines, 2 if row.has_details else 1)


def _with_deviations_in_text(table: Table) -> Table:
    """Padded, so that the means of a column line up."""
    columns = zip(*(row.values for row in table.rows), strict=True)
    widths = [max(len(value.plus_minus) for value in column) for column in columns]
    rows = []
    for labels, values in table.rows:
        padded = [
            value._replace(text=value.text + value.plus_minus.ljust(width))
            for value, width in zip(values, widths, strict=True)
        ]
        rows.append(Row(labels, padded))
    return replace(table, rows=rows)


def _drawn(table: Table) -> Iterator[str]:
    """The header, and for each row one line, or two if it has details."""
    grid = rich.table.Table.grid()
    for width in _label_widths(table):
        grid.add_column(width=width)
    # Marks get a column of their own, taken from the gap, so that the digits line up.
    marked = [
        any(row.values[at].mark for row in table.rows) for at in range(len(table.value_names))
    ]
    for width, has_marks in zip(_value_widths(table), marked, strict=True):
        grid.add_column(width=width - 1 if has_marks else width, justify="right")
        if has_marks:
            grid.add_column(width=1)
    for labels, values in (_header(table), *table.rows):
        cells = [Text(printable(label)) for label in labels]
        for value, has_marks in zip(values, marked, strict=True):
            cells.append(_number(value))
            if has_marks:
                cells.append(Text(value.mark))
        grid.add_row(*cells)
    console = Console(width=_UNLIMITED, height=_UNLIMITED, color_system="standard")
    with console.capture() as captured:
        console.print(grid)
    return (line.rstrip() for line in captured.get().splitlines())


def _header(table: Table) -> Row:
    return Row(table.label_names, [Value(name) for name in table.value_names])


def _number(value: Value) -> Text:
    text = Text.assemble((printable(value.text), "bold" if value.best else ""))
    return text.append(f"\n{printable(value.brief)}", "dim") if value.brief else text


def _label_widths(table: Table) -> list[int]:
    """Each with the gap after it, except the last."""
    columns = zip(table.label_names, *(row.labels for row in table.rows), strict=True)
    *leading, last = (max(cell_len(printable(label)) for label in column) for column in columns)
    return [*(width + len(GAP) for width in leading), last]


def _value_widths(table: Table) -> list[int]:
    """Each with the gap before it."""
    columns = zip(*(row.values for row in (_header(table), *table.rows)), strict=True)
    return [
        len(GAP) + max(cell_len(printable(text)) for v in column for text in (v.text, v.brief))
        for column in columns
    ]


def _with_last_label_only(table: Table) -> Table:
    indent = GAP if len(table.label_names) > 1 else ""
    rows = [Row([indent + row.labels[-1]], row.values) for row in table.rows]
    return replace(table, label_names=[indent + table.label_names[-1]], rows=rows)


def _blocks(widths: Sequence[int], room: int) -> Iterator[slice]:
    """Runs of columns that fit side by side, each of at least one."""
    start, used = 0, 0
    for at, width in enumerate(widths):
        if at > start and used + width > room:
            yield slice(start, at)
            start, used = at, 0
        used += width
    yield slice(start, len(widths))

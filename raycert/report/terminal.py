"""Tables as lines of text. A table that is too wide is folded, and no number is ever cut."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from click import style
from rich.cells import cell_len

from raycert.report.table import Row, Table, Value
from raycert.report.wording import printable

GAP = "  "


def render(tables: Sequence[Table], notes: Iterable[str], width: int) -> str:
    """The text, with styles that `click.echo` drops off a terminal. Each note is given once."""
    lines = [line for table in tables for line in (*_table(table, width), "")]
    for note in dict.fromkeys([*(note for table in tables for note in table.notes), *notes]):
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


def _table(table: Table, width: int) -> Iterator[str]:
    yield from (style(line, bold=True) for line in wrapped(table.title, width))
    yield from wrapped(table.subtitle, width)
    header = Row(table.label_names, [Value(name) for name in table.value_names])
    rows = [header, *table.grouped_rows()]
    columns = [_column(values) for values in zip(*(row.values for row in rows), strict=True)]
    if _width(rows) + sum(cell_len(column[0][0]) for column in columns) > width:
        rows, headings = _with_headings(table, header)
    else:
        headings = [""] * len(rows)
    labels, room = _labels(rows), width - _width(rows)
    for block in _blocks([cell_len(column[0][0]) for column in columns], room):
        yield ""
        for index, row in enumerate(rows):
            texts, details = zip(*(columns[at][index] for at in block), strict=True)
            best = (row.values[at].best for at in block)
            shown = (style(t, bold=True) if b else t for t, b in zip(texts, best, strict=True))
            yield from wrapped(headings[index], width)
            yield (labels[index] + "".join(shown)).rstrip()
            if index == 0:
                yield style("-" * cell_len((labels[0] + "".join(texts)).rstrip()), dim=True)
            if "".join(details).strip():
                yield style((" " * _width(rows) + "".join(details)).rstrip(), dim=True)


def _with_headings(table: Table, header: Row) -> tuple[list[Row], list[str]]:
    rows = [header, *table.rows]
    indent = GAP if len(header.labels) > 1 else ""
    return [Row([indent + row.labels[-1]], row.values) for row in rows], ["", *table.headings()]


def _column(values: Sequence[Value]) -> list[tuple[str, str]]:
    """Each value and the detail under it, aligned on the right with marks hanging outside."""
    hang = max(len(value.mark) for value in values)
    pairs = [(v.text + v.mark.ljust(hang), printable(v.brief) + " " * hang) for v in values]
    width = max(len(text) for pair in pairs for text in pair) + len(GAP) - hang
    return [(text.rjust(width), detail.rjust(width)) for text, detail in pairs]


def _labels(rows: Sequence[Row]) -> list[str]:
    texts = [[printable(label) for label in row.labels] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    return [
        GAP.join(t + " " * (w - cell_len(t)) for t, w in zip(row, widths, strict=True))
        for row in texts
    ]


def _width(rows: Sequence[Row]) -> int:
    columns = zip(*(row.labels for row in rows), strict=True)
    return sum(max(cell_len(printable(t)) for t in c) + len(GAP) for c in columns) - len(GAP)


def _blocks(widths: Sequence[int], room: int) -> Iterator[range]:
    """Runs of columns that fit side by side, each of at least one."""
    start, used = 0, 0
    for at, width in enumerate(widths):
        if at > start and used + width > room:
            yield range(start, at)
            start, used = at, 0
        used += width
    yield range(start, len(widths))

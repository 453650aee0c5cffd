"""Tables as LaTeX floats, which need only the booktabs package."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from raycert.report.table import Table, Value
from raycert.report.wording import printable

ROWS, COLUMNS = 12, 8  # of one float, so that it fits a page

_SPECIAL = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {c: "{" + c + "}" for c in "[]*"}  # after \\, these would be taken for its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def render(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """The notes on the whole report stand under its first table."""
    lines = [r"% Needs \usepackage{booktabs}"]
    for table in tables:
        for part in _parts(table):
            lines += _float(part, [*table.notes, *notes])
            notes = ()
    return "\n".join(lines)


def _parts(table: Table) -> Iterator[Table]:
    for left in range(0, len(table.value_names), COLUMNS):
        narrow = table.with_columns(slice(left, left + COLUMNS))
        for top in range(0, len(table.rows), ROWS):
            title = f"{table.title}, continued" if left or top else table.title
            yield replace(narrow, title=title, rows=narrow.rows[top : top + ROWS])


def _float(table: Table, notes: Sequence[str]) -> Iterator[str]:
    caption = f"{table.title}. Setting: {table.subtitle}" if table.subtitle else table.title
    yield r"\begin{table}[htbp]"
    yield r"\centering\small\setlength{\tabcolsep}{4pt}"
    yield rf"\caption{{{_text(caption)}.}}\smallskip"
    yield rf"\begin{{tabular}}{{l{'r' * len(table.value_names)}}}"
    yield r"\toprule"
    yield _row(map(_text, (table.label_names[-1], *table.value_names)))
    yield r"\midrule"
    indent = r"\quad " if len(table.label_names) > 1 else ""
    for heading, row in zip(table.headings(), table.rows, strict=True):
        labels, values = row
        if heading:
            yield _row([rf"\multicolumn{{{len(values) + 1}}}{{l}}{{\emph{{{_text(heading)}}}}}"])
        cells = _row([indent + _text(labels[-1]), *map(_value, values)])
        if row.has_details:
            yield cells + "[-2pt]"
            yield _row(["", *(rf"{{\scriptsize {_numbers(v.brief)}}}" for v in values)]) + "[1pt]"
        else:
            yield cells
    yield r"\bottomrule"
    yield r"\end{tabular}"
    if notes:
        yield rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_text(' '.join(notes))}}}"
    yield r"\end{table}"
    yield ""


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _value(value: Value) -> str:
    text = _numbers(value.text)
    mark = rf"\rlap{{$^{{{value.mark}}}$}}" if value.mark else ""
    return (rf"\textbf{{{text}}}" if value.best else text) + mark


def _numbers(text: str) -> str:
    return text.replace("-", "--")


def _text(text: str) -> str:
    """Escaped, and with hyphens kept apart, because LaTeX would join two into a dash."""
    return re.sub(r"-(?=-)", "-{}", printable(text).translate(_SPECIAL))

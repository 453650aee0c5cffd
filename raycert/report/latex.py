"""Tables as LaTeX floats, which need only the booktabs package."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from raycert.report.latex_text import escaped
from raycert.report.table import Row, Table, Value

ROWS, COLUMNS = 12, 8  # of one float, so that it fits a page
PAPER_LINES = 30  # a table for a paper is cut by its size instead
# In points: the text of a 10-point article, a digit in \small and in \scriptsize, and a gap.
TEXT_WIDTH, DIGIT, SMALL_DIGIT, GAP = 345, 4.7, 4.0, 8


def render(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """The notes on the whole report stand under its first table."""
    lines = [r"% Needs \usepackage{booktabs}"]
    for table in tables:
        for part in _parts(table):
            lines += _float(part, [*table.notes, *notes])
            notes = ()
    return "\n".join(lines)


def _parts(table: Table) -> Iterator[Table]:
    has_deviations = any(value.deviation for row in table.rows for value in row.values)
    if has_deviations and _width(table) > TEXT_WIDTH:
        table = _with_deviations_below(table)
    rows, columns = ROWS, _most_columns(table) if has_deviations else COLUMNS
    if table.radius_heading:
        rows, columns = _most_rows(table), _most_columns(table)
    for left in range(0, len(table.value_names), columns):
        narrow = table.with_columns(slice(left, left + columns))
        for top in range(0, len(table.rows), rows):
            part = replace(narrow, rows=narrow.rows[top : top + rows])
            if left or top:
                part = replace(part, title=f"{table.title}, continued", caption="", label="")
            yield part


def _most_rows(table: Table) -> int:
    """Whole groups, where the first group shows how large they are and one fits."""
    lines = 2 if any(row.has_details for row in table.rows) else 1
    group = sum(row.labels[:-1] == table.rows[0].labels[:-1] for row in table.rows)
    return group * (PAPER_LINES // (lines * group + 1)) or PAPER_LINES // lines


def _most_columns(table: Table) -> int:
    counts = range(len(table.value_names), 1, -1)
    return next((n for n in counts if _width(table.with_columns(slice(n))) <= TEXT_WIDTH), COLUMNS)


def _width(table: Table) -> float:
    """An estimate, in points."""
    indent = 2 * (len(table.label_names) > 1)
    width = DIGIT * max(indent + len(row.labels[-1]) for row in table.rows) + GAP
    for at, name in enumerate(table.value_names):
        values = [row.values[at] for row in table.rows]
        heading = DIGIT * max(map(len, name.split() or [""]))
        width += GAP + max(heading, *map(_value_width, values))
    return width


def _value_width(value: Value) -> float:
    beside = SMALL_DIGIT * (len(value.deviation) + 1.5) if value.deviation else 0
    return max(DIGIT * len(value.text) + beside, SMALL_DIGIT * len(value.brief))


def _with_deviations_below(table: Table) -> Table:
    def stacked(value: Value) -> Value:
        if not value.deviation:
            return value
        return value._replace(brief=f"±{value.deviation} {value.brief}".strip(), deviation="")

    return replace(table, rows=[Row(r.labels, list(map(stacked, r.values))) for r in table.rows])


def _float(table: Table, notes: Sequence[str]) -> Iterator[str]:
    described = (
        f"{table.title}. Setting: {table.subtitle}." if table.subtitle else f"{table.title}."
    )
    if table.caption:
        notes = [described, *notes]
    label = rf"\label{{{table.label}}}" if table.label else ""
    yield r"\begin{table}[htbp]"
    yield r"\centering\small\setlength{\tabcolsep}{4pt}"
    yield rf"\caption{{{escaped(table.caption or described)}}}{label}\smallskip"
    yield rf"\begin{{tabular}}{{l{'r' * len(table.value_names)}}}"
    yield r"\toprule"
    yield from _header(table)
    yield r"\midrule"
    yield from _body(table)
    yield r"\bottomrule"
    yield r"\end{tabular}"
    if notes:
        yield rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {escaped(' '.join(notes))}}}"
    yield r"\end{table}"
    yield ""


def _header(table: Table) -> Iterator[str]:
    names = list(table.value_names)
    if table.radius_heading:
        # A name of two words takes both lines, to save width.
        leading = [name.rpartition(" ") for name in names if name in table.leading]
        radii = names[len(leading) :]
        names = [*(last for _, _, last in leading), *radii]
        heading = escaped(table.radius_heading)
        if len(radii) < 4:  # one line would be wider than its columns
            heading = r"\shortstack{" + heading.replace(" at ", r" at\\") + "}"
        over_radii = rf"\multicolumn{{{len(radii)}}}{{c}}{{{heading}}}"
        yield _row(["", *(escaped(first) for first, _, _ in leading), *[over_radii] * bool(radii)])
        if radii:
            yield rf"\cmidrule(l){{{len(leading) + 2}-{len(names) + 1}}}"
    yield _row(map(escaped, (table.label_names[-1], *names)))


def _body(table: Table) -> Iterator[str]:
    indent = r"\quad " if len(table.label_names) > 1 else ""
    below = "[3pt]" if table.radius_heading else "[1pt]"
    columns = zip(*(row.values for row in table.rows), strict=True)
    longest = [max((value.deviation for value in column), key=len) for column in columns]
    for at, (heading, row) in enumerate(zip(table.headings(), table.rows, strict=True)):
        labels, values = row
        if heading and at and table.radius_heading:
            yield r"\addlinespace"
        if heading:
            yield _row([rf"\multicolumn{{{len(values) + 1}}}{{l}}{{\emph{{{escaped(heading)}}}}}"])
        cells = _row([indent + escaped(labels[-1]), *map(_value, values, longest)])
        if row.has_details:
            yield cells + "[-2pt]"
            yield _row(["", *(rf"{{\scriptsize {_numbers(v.brief)}}}" for v in values)]) + below
        else:
            yield cells


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _value(value: Value, longest_deviation: str) -> str:
    """Padded to its column's longest deviation, so that the means line up."""
    text = _numbers(value.text)
    text = rf"\textbf{{{text}}}" if value.best else text
    mark = rf"\rlap{{$^{{{value.mark}}}$}}" if value.mark else ""
    if not longest_deviation:
        return text + mark
    if not value.deviation:
        return rf"{text}{mark}{{\scriptsize\phantom{{$\,\pm${longest_deviation}}}}}"
    padding = r"\phantom{0}" * (len(longest_deviation) - len(value.deviation))
    return rf"{text}{{\scriptsize$\,\pm${value.deviation}}}{mark}{padding}"


def _numbers(text: str) -> str:
    return text.replace("-", "--").replace("±", r"$\pm$")

"""Tables as GitHub-flavoured Markdown."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from raycert.report.table import Table, Value, distinct_notes
from raycert.report.wording import printable

_MARKUP = re.compile(
    r"[\\`*\[\]|~$#]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # an underscore, unless it is inside a word, as in most names
    r"|^[-+=]|(?<=[0-9])[.)](?= )"  # the start of a list, or a heading's underline
)


def render(tables: Sequence[Table], notes: Iterable[str]) -> str:
    lines = [line for table in tables for line in _table(table)]
    lines += [f"- {_text(note)}" for note in distinct_notes(tables, notes)]
    return "\n".join(lines)


def _table(table: Table) -> Iterator[str]:
    title, subtitle = table.top_lines
    yield from (f"### {_text(title)}", "")
    if subtitle:
        yield from (_text(subtitle), "")
    yield _row(map(_text, (*table.label_names, *table.value_names)))
    yield _row(["---"] * len(table.label_names) + ["---:"] * len(table.value_names))
    for labels, values in table.rows:
        yield _row([*map(_text, labels), *map(_value, values)])
    yield ""


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _value(value: Value) -> str:
    text = f"**{value.text}**" if value.best else value.text
    mark = value.mark.replace("*", r"\*")
    return f"{text}{mark}{value.plus_minus} {value.detail}".strip()


def _text(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", printable(text)), quote=False)

"""Text as people paste it and as spreadsheets format it, in sweeps, labels, class maps and logs."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property

_FENCE = re.compile(r"(?<![^\r\n])```[^\r\n]*")
_NEGATIVE = re.compile(r"\(([0-9.,]+)\)|([0-9.,]+)-")  # as accountants write it
_GROUPED_BY_SPACES = re.compile(r"[1-9][0-9]{0,2}(?:[ '][0-9]{3})+")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}(?:\1[0-9]{3})*")
_ROUND_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,]000")
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_LARGEST = 10**15  # a float holds every whole number up to here


def without_fence(text: str) -> str:
    """Text that was copied with its Markdown code fence. The lines keep their numbers."""
    return _FENCE.sub("", text) if re.match(r"\s*```", text) else text


def is_total(cell: str) -> bool:
    """Whether a row that begins so sums up the rows above it."""
    return bool(_TOTAL.fullmatch(cell))


def plain_number(cell: str) -> str:
    """With ASCII digits and a leading minus sign. Points and commas stay as they are."""
    if cell.isascii() and cell.isdecimal():  # nearly all are, and a log can have millions
        return cell
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()
    if negative := _NEGATIVE.fullmatch(text):
        return f"-{negative[1] or negative[2]}"
    return re.sub(r"[ ']", "", text) if _GROUPED_BY_SPACES.fullmatch(text) else text


class Ambiguous(ValueError):
    """A cell can be read in two ways."""


class WholeNumbers:
    """Reads a column of whole numbers. Its other cells say whether 1.000 is one or a thousand."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._cells = cells  # gone through once at most, and only if a cell leaves a doubt

    def read(self, cell: str) -> int | None:
        """None for a cell that is no whole number."""
        text = plain_number(cell)
        if grouped := _GROUPED.fullmatch(text):
            if self._groups_thousands is None:
                raise Ambiguous(
                    f"the '{grouped[1]}' in '{text}' may mark thousands or decimals: write whole "
                    "numbers in plain digits, like 1000"
                )
            if self._groups_thousands:
                text = text.replace(grouped[1], "")
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            return None
        return int(number) if number.is_integer() and abs(number) < _LARGEST else None

    @cached_property
    def _groups_thousands(self) -> bool | None:
        """None if the column does not say."""
        texts = {plain_number(cell) for cell in self._cells}
        grouped = set(filter(_GROUPED.fullmatch, texts))
        others = texts - grouped
        if any(re.fullmatch(r"-?[0-9]+[.,][0-9]+", text) for text in others):
            return False  # such as 0.000 or 2.5
        has_plain_digits = any(text.isdecimal() for text in others)
        if all(map(_ROUND_THOUSANDS.fullmatch, grouped)):
            return None if has_plain_digits else False
        # 1.020 is no whole number unless it is 1020, or else the column is not of whole numbers.
        return True if has_plain_digits else None

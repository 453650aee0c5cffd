"""The `class_map` file: which of the model's outputs each class name stands for."""

import difflib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from raycert.data import columns
from raycert.data.files import join_accents, read_csv, read_text, suffix
from raycert.errors import InputError
from raycert.sweep.spellings import Ambiguous, WholeNumbers

Pairs = Iterable[tuple[str, int]]

_INDEX_COLUMNS = ("index", "idx", "class_index", "class_idx", "class_id")
_INTEGER = re.compile(r"(-?\d{1,9})(?:\.0*)?")
# Editors allow both in JSON. A string is matched whole, so that its content is kept.
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*")
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


class ClassMap:
    """Class indices by name. A class may have several names, such as a WordNet id and a word."""

    def __init__(self, location: str, pairs: Pairs) -> None:
        self._location = location
        self._indices: dict[str, set[int]] = {}
        self.names: dict[int, str] = {}  # one for each class: a word rather than an id
        for name, index in pairs:
            if _is_wordier(name, self.names.get(index)):
                self.names[index] = name
            if not 0 <= index < 2**31:
                raise InputError(f"{location} gives '{name}' the index {index}: count from 0")
            self._indices.setdefault(_lookup_key(name), set()).add(index)

    def has(self, name: str) -> bool:
        """Whether the name stands for exactly one class."""
        return len(self._indices.get(_lookup_key(name), ())) == 1

    def index(self, name: str) -> int:
        found = sorted(self._indices.get(_lookup_key(name), ()))
        if len(found) > 1:
            raise InputError(
                f"{self._location} gives '{name}' the indices {found[0]} and {found[1]}: keep one"
            )
        if not found:
            close = difflib.get_close_matches(name, self._indices, n=1)
            remedy = f"it has '{close[0]}', so rename one of them" if close else "add it"
            raise InputError(f"{self._location} has no class '{name}': {remedy}")
        return found[0]


def read_class_map(location: str | None) -> ClassMap | None:
    if location is None:
        return None
    read = {".json": _from_json, ".txt": _from_lines}.get(suffix(location), _from_csv)
    return ClassMap(location, read(location))


def _is_wordier(name: str, than: str | None) -> bool:
    return than is None or sum(map(str.isalpha, name)) > sum(map(str.isalpha, than))


def _lookup_key(name: str) -> str:
    whole = _as_integer(name)
    return " ".join(join_accents(name).split()) if whole is None else str(whole)


def _as_integer(cell: object) -> int | None:
    match = _INTEGER.fullmatch(str(cell).strip())
    return int(match[1]) if match else None


def _from_json(location: str) -> Iterator[tuple[str, int]]:
    text = _STRING_OR_COMMENT.sub(r"\1", read_text(location))
    try:
        # Objects are read as tuples of pairs, because a dict would hide a name that is given twice.
        content = json.loads(_STRING_OR_LAST_COMMA.sub(r"\1", text), object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {location} as JSON ({error}): correct it") from None
    if isinstance(content, tuple):
        content = dict(content).get("id2label", content)  # a Hugging Face config.json
    entries: Any = enumerate(content) if isinstance(content, list) else content
    if not isinstance(content, list | tuple):
        entries = [(None, None)]  # a lone value, which the loop refuses
    for key, value in entries:
        names = value if isinstance(value, list) else [value]
        if (index := _as_integer(key)) is not None and all(isinstance(name, str) for name in names):
            yield from ((str(name), index) for name in names)
        elif isinstance(key, str) and (index := _as_integer(value)) is not None:
            yield key, index
        else:
            raise InputError(
                f'{location} is no class map: write {{"cat": 0, ...}}, {{"0": "cat", ...}} '
                'or ["cat", ...]'
            )


def _from_lines(location: str) -> Iterator[tuple[str, int]]:
    for index, line in enumerate(read_text(location).strip().splitlines()):
        words = line.split()
        gives_index = len(words) > 1 and any(map(_INTEGER.fullmatch, words))
        if not words or gives_index:
            raise InputError(
                f"{location}, line {index + 1}: a .txt class map has one name on every line, in "
                "the order of the classes. To give indices, use a .csv file"
            )
        yield line, index
        if len(words) > 1 and re.fullmatch(r"n\d{8}", words[0]):  # ImageNet's list of synsets
            yield words[0], index


def _from_csv(location: str) -> Iterator[tuple[str, int]]:
    rows = read_csv(location)
    is_entry = (sum(map(bool, row)) > 1 and any(map(_INTEGER.fullmatch, row)) for _, row in rows)
    start = next((at for at, found in enumerate(is_entry) if found), None)
    if start is None:
        raise InputError(f"{location} is no class map: give each row a name and a class index")
    header = rows[start - 1][1] if start else []
    index_columns = columns.matching(header, _INDEX_COLUMNS)
    number_columns = [at for at, cell in enumerate(rows[start][1]) if _as_integer(cell) is not None]
    if len(index_columns) != 1 and len(number_columns) != 1:
        raise InputError(
            f"{location} has several columns of numbers: add a header that calls one 'index'"
        )
    column = header.index(index_columns[0]) if len(index_columns) == 1 else number_columns[0]
    cells = [row[column] if column < len(row) else "" for _, row in rows[start:]]
    numbers = WholeNumbers(cells)
    for (line, row), cell in zip(rows[start:], cells, strict=True):
        try:
            index = numbers.read(cell)
        except Ambiguous as error:
            raise InputError(f"{location}, line {line}: {error}") from None
        if index is None:
            raise InputError(
                f"{location}, line {line}: the class index is no whole number: correct it"
            )
        yield from ((name, index) for at, name in enumerate(row) if name and at != column)

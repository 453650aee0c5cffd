"""The files of a dataset, on a disk or in an object store."""

import csv
import io
import json
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from raycert import locations
from raycert.data import decoding
from raycert.data.prefetching import reads_at_once
from raycert.errors import InputError, RaycertError
from raycert.store.hold import LOCK
from raycert.sweep.spellings import without_fence

Row = tuple[int, list[str]]  # the line's number, and its cells

_DECLARED_SEPARATOR = re.compile(r'"?sep=([\t;|,])', re.IGNORECASE)  # a first line, for Excel
_SAMPLE_LINES = 200  # that choose the separator
_SAMPLE_CHARACTERS = 100_000  # under the csv module's limit for one cell
_LEFT_BY_PROGRAMS = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}
_PLAN = re.compile(r"(.+/)plans/[0-9a-f]{16}\.parquet")  # the first file that a run gets
_DAMAGE = (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


@contextmanager
def reading(location: str, what: str, *also: type[Exception]) -> Iterator[None]:
    """Turn the errors that a damaged file causes, and those in `also`, into one that names it."""
    try:
        yield
    except RaycertError:  # also a store's outage, which is no fault in the file
        raise
    except _DAMAGE + also as error:
        raise InputError(
            f"cannot read {location} as {what} ({error}): check the path, or copy it again"
        ) from error


def read_bytes(location: str) -> bytes:
    with locations.open_file(location) as file:
        return bytes(file.read())


def read_text(location: str) -> str:
    with reading(location, "text"):
        content = read_bytes(location)
    try:
        text = content.decode(json.detect_encoding(content))  # any Unicode form
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{location}, line {line}: it is not in UTF-8, and does not say which encoding it is "
            "in: save it again as UTF-8"
        ) from None
    return join_accents(without_fence(text))


def read_csv(location: str) -> list[Row]:
    """Each row that is not empty, with its line number and without spaces around its cells."""
    return list(csv_rows(location)[1])


def csv_rows(location: str) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows of `read_csv` one at a time."""
    text = read_text(location)
    declared = _DECLARED_SEPARATOR.match(text)

    def rows() -> Iterator[Row]:
        reader = _csv_reader(text, separator)
        last_line, last_width = 0, 0
        try:
            for row in reader:
                has_line_breaks = reader.line_num > last_line + 1
                if has_line_breaks and _holds_rows(row, separator, last_width):
                    raise _stray_quote(location, last_line + 1)
                last_line, cells = reader.line_num, list(map(str.strip, row))
                if any(cells) and not (declared and last_line == 1):
                    last_width = len(cells)
                    yield last_line, cells
        except csv.Error as error:
            if reader.line_num > last_line + 1:
                raise _stray_quote(location, last_line + 1) from None
            raise InputError(f"{location} is not a CSV file ({error}): save it again") from None

    # Commas lose a tie, as names and decimals may hold them.
    separator = declared[1] if declared else max("\t;|,", key=partial(_lines_split, text))
    return separator, rows()


def _lines_split(text: str, separator: str) -> int:
    """Lines and not rows, so that a stray quote does not count against the right separator."""
    reader = _csv_reader(text[:_SAMPLE_CHARACTERS], separator)
    count = last_line = 0
    for row in reader:
        line = min(reader.line_num, _SAMPLE_LINES)
        if len(row) > 1 and any(map(str.strip, row)):
            count += line - last_line
        if (last_line := line) == _SAMPLE_LINES:
            break
    return count


def _csv_reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _holds_rows(row: list[str], separator: str, last_width: int) -> bool:
    """Whether a row of several lines is several rows, and not one with a line break in a cell."""
    widths = [width for width in (len(row), last_width) if width > 1]
    lines = separator.join(row).splitlines()
    return sum(line.count(separator) + 1 >= min(widths, default=2) for line in lines) > 1


def _stray_quote(location: str, line: int) -> InputError:
    return InputError(
        f'{location}, line {line}: a double quote (") opens a cell that takes in the rows below: '
        "remove the quote or, if that is one cell, its line breaks"
    )


def is_file(location: str) -> bool:
    filesystem, path = locations.resolve(location)
    if not locations.is_uri(location):
        return Path(path).is_file()  # Arrow cannot look up a name that is not UTF-8
    return bool(filesystem.get_file_info(path).is_file)


def child(folder: str, name: str) -> str:
    path, mark, options = folder.partition("?") if locations.is_uri(folder) else (folder, "", "")
    return f"{path.rstrip('/')}/{name}{mark}{options}"


def suffix(location: str) -> str:
    path = location.partition("?")[0] if locations.is_uri(location) else location
    return os.path.splitext(path)[1].lower()  # noqa: PTH122 (pathlib is too slow for a million files)


def join_accents(name: str) -> str:
    """Join each accent to its letter. macOS stores the two apart, so equal names would differ."""
    return unicodedata.normalize("NFC", name)


def shown(name: str) -> str:
    """A file's name as valid text. A byte that is not UTF-8 is spelled out, like \\xe9."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


class Listing:
    """The files under a folder, without what systems, editors and raycert itself leave there."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._filesystem, self._path = locations.resolve(location)
        self.files: list[str] = []  # relative, with forward slashes
        self.subfolders: list[str] = []  # at the top only
        self.reads_at_once = 1  # of its images, as for `Storage`
        entries = self._list_store() if locations.is_uri(location) else self._walk_disk()
        for name, is_folder in entries:
            if any(map(_is_hidden, name.split("/"))):
                continue
            if not is_folder:
                self.files.append(name)
            elif "/" not in name:
                self.subfolders.append(name)
        self._leave_out_runs()

    def open(self, name: str) -> pa.NativeFile:
        return locations.open_path(self._filesystem, f"{self._path}/{name}")

    def _leave_out_runs(self) -> None:
        """A sweep's `output` may lie in its dataset's folder, as may other runs."""
        runs = tuple(_run_folders(self.files))
        if not runs:
            return
        self.files = [name for name in self.files if not name.startswith(runs)]
        with_runs = {run.partition("/")[0] for run in runs}
        with_files = {name.partition("/")[0] for name in self.files}
        self.subfolders = [name for name in self.subfolders if name not in with_runs - with_files]

    def _list_store(self) -> Iterator[tuple[str, bool]]:
        entries = self._filesystem.get_file_info(fs.FileSelector(self._path, recursive=True))
        sizes = (entry.size for entry in entries if suffix(entry.path) in decoding.SUFFIXES)
        self.reads_at_once = reads_at_once(max(filter(None, sizes), default=0))
        for entry in entries:
            yield entry.path[len(self._path) + 1 :], entry.type == fs.FileType.Directory

    def _walk_disk(self, inner: str = "") -> Iterator[tuple[str, bool]]:
        # Arrow's listing skips broken links, which would silently drop examples from the set.
        with os.scandir(f"{self._path}/{inner}") as entries:
            for entry in entries:
                yield inner + entry.name, entry.is_dir()
                if entry.is_dir() and not _is_hidden(entry.name):
                    yield from self._walk_disk(f"{inner}{entry.name}/")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LEFT_BY_PROGRAMS


def _run_folders(files: list[str]) -> Iterator[str]:
    """Each ends in a slash. They are known by files that no user would name so."""
    for name in files:
        if name.endswith(f"/{LOCK}"):
            yield name.removesuffix(LOCK)
        elif name.endswith(".parquet") and (plan := _PLAN.fullmatch(name)):
            yield plan[1]  # in an object store, which has no lock

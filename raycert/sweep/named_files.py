"""The files that a builder reads: those under its `files`, and those that its `args` name.

Their hashes are recorded beside a cell and are no part of its id. So naming a file for the first
time orphans no votes.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pyarrow import fs

from raycert import locations, usercode
from raycert.errors import InputError
from raycert.sweep import hub
from raycert.sweep.fields import missing
from raycert.sweep.model import Network

# In a job's working folder, this holds each uploaded file under its absolute path.
UPLOADED = "uploaded"


class NamedFile(NamedTuple):
    name: str  # the last part of its path, which stays the same when a project moves
    location: str
    sha256: str


def locations_of(network: Network) -> list[str]:
    in_args = (os.fspath(path) for _, path in files_in_args(network.build, network.args))
    folder = hub.folder_of(network.build)
    return list(dict.fromkeys([*network.files, *in_args, *([folder] if folder else [])]))


def hashed(location: str) -> NamedFile:
    filesystem, path = locations.resolve(location)
    kind = filesystem.get_file_info(path).type
    if kind == fs.FileType.NotFound:
        raise InputError(missing(location))
    is_folder = kind == fs.FileType.Directory
    sha256 = _folder_sha256(filesystem, path) if is_folder else locations.sha256(location)
    return NamedFile(PurePosixPath(path).name, location, sha256)


def replaced(before: Iterable[NamedFile], now: Iterable[NamedFile]) -> list[str]:
    """The names that stand for other content now. A name that only one side has says nothing."""
    old, new = _hashes_by_name(before), _hashes_by_name(now)
    # Two files may share a name, and which of them are in sight depends on the working folder.
    return [name for name in old if old[name] - new[name] and new[name] - old[name]]


def files_in_args(build: str, args: Any) -> Iterator[tuple[str, Path]]:
    """Each text in `args` that names a file, from the builder's folder or the working folder.

    Folders do not count: `root: .` would take in the run itself.
    """
    texts = list(_texts_in(args))
    if not texts:
        return
    folders = [*(file.parent for file in usercode.source_files(build)[:1]), Path()]
    for text in texts:
        for folder in folders:
            path = (folder / os.path.expanduser(as_reached(text))).absolute()  # noqa: PTH111
            if os.path.isfile(path):  # noqa: PTH113 (pathlib's raises on a text that is too long)
                yield text, Path(os.path.normpath(path))


def as_reached(args: Any) -> Any:
    """A copy of `args` in which, within a job, an absolute path leads to its uploaded copy."""
    if isinstance(args, dict):
        return {key: as_reached(value) for key, value in args.items()}
    if isinstance(args, list):
        return [as_reached(value) for value in args]
    is_absolute = isinstance(args, str) and args.startswith("/")
    if is_absolute and os.path.isfile(UPLOADED + args):  # noqa: PTH113
        return str(Path(UPLOADED + args).absolute())
    return args


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _hashes_by_name(files: Iterable[NamedFile]) -> dict[str, set[str]]:
    hashes = defaultdict(set)
    for file in files:
        hashes[file.name].add(file.sha256)
    return hashes


def _folder_sha256(filesystem: fs.FileSystem, folder: str) -> str:
    """Of the names and contents of its files, without hidden ones and Python's caches."""
    entries = filesystem.get_file_info(fs.FileSelector(folder, recursive=True))
    digest = hashlib.sha256()
    for path in sorted(entry.path for entry in entries if entry.is_file):
        inner = PurePosixPath(path).relative_to(folder)
        if any(part.startswith(".") or part == "__pycache__" for part in inner.parts):
            continue
        digest.update(f"{inner}\0{locations.sha256_at(filesystem, path)}\n".encode())
    return digest.hexdigest()

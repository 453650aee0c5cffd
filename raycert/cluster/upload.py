"""What a job takes to the cluster: the sweep, the local files that it names, and nothing else.

A file that exists here is uploaded. A URI is read on the cluster, and so is an absolute path that
is absent here or too large to upload.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from raycert import data, locations, usercode
from raycert.errors import InputError
from raycert.sweep import expand, hub
from raycert.sweep.dataset import Dataset
from raycert.sweep.features import FIXED, units_of
from raycert.sweep.fields import Origin, expanded, missing
from raycert.sweep.named_files import UPLOADED, files_in_args
from raycert.sweep.problems import Key, Lines, Problem
from raycert.sweep.reader import read_content, read_sweep, sweep_from
from raycert.sweep.sweep import Sweep, lines_of, mistake, mistakes

# A head refuses more than 100 MiB. The rest is room for the sweep.
MAX_BYTES = 98 * 2**20
SWEEP_FILE = "sweep.json"
SCRIPT = "raycert_job"
_JOBS_OWN = (SWEEP_FILE, f"{SCRIPT}.py")
# Every process of the job starts beside the folder `UPLOADED`, so the job's sweep keeps its paths
# relative: nodes need not unpack the upload in the same place.

_ELSEWHERE = "put it on storage that every node sees, and give its absolute path or its URI"


@dataclass(frozen=True)
class _Place:
    """A key of the sweep that names local files."""

    key: Key
    value: str  # absolute
    files: Callable[[], Iterable[Path]]
    prefix: str = ""  # what the key holds before the path


class Upload:
    """A sweep, checked as far as this machine can, and packed."""

    def __init__(self, sweep: Sweep | str | os.PathLike[str]) -> None:
        if isinstance(sweep, Sweep):
            self._sweep, typed = sweep, sweep.model_dump(mode="json", exclude_defaults=True)
        else:
            self._sweep = read_sweep(sweep, lambda _, path: is_absolute(path))
            typed = read_content(sweep)[0]
        # Through JSON, which also parts the sections that a YAML alias shares.
        self._content = json.loads(json.dumps(typed)) | {"train": {}}
        self._sizes: dict[Path, int] = {}
        self.left_behind: list[str] = []  # local paths that the cluster must have itself
        self._settle_output()
        self._dimension = self._look_at_data()
        self._in_working_folder: dict[str, Path] = {}
        self._settle_all([*self._data_places(), *self._model_places()])
        self._take_files_in_args()

    @property
    def sweep(self) -> Sweep:
        """The sweep as the job reads it."""
        return _as_in_job(self._content, lines_of(self._sweep))

    @property
    def files(self) -> list[Path]:
        return sorted(path for path in self._sizes if not path.is_dir())

    def archive(self) -> bytes:
        """A zip file. The same sweep and files give the same bytes."""
        lines = lines_of(self._sweep)
        job = {"sweep": self._content, "file": lines.file, "lines": list(lines.numbers.items())}
        script = Path(__file__).with_name("entrypoint.py").read_bytes()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo(SWEEP_FILE), json.dumps(job), zipfile.ZIP_DEFLATED)
            archive.writestr(zipfile.ZipInfo(f"{SCRIPT}.py"), script)
            for path in sorted(self._sizes):
                # Empty folders too: one may stand for a class.
                end, content = ("/", b"") if path.is_dir() else ("", path.read_bytes())
                archive.writestr(zipfile.ZipInfo(f"{UPLOADED}{path}{end}"), content)
            for name, path in sorted(self._in_working_folder.items()):
                archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
        return buffer.getvalue()

    def _settle_output(self) -> None:
        if not is_absolute(typed := str(self._content["output"])):
            text = (
                f"'{typed}' would land in the job's temporary folder, and be lost with it: give an "
                "absolute path on storage that the head keeps, or an s3:// or gs:// URI"
            )
            raise mistake(self._sweep, ("output",), text)
        self._content["output"] = self._sweep.output

    def _settle_all(self, places: Iterable[_Place]) -> None:
        local = [place for place in places if not locations.is_uri(place.value)]
        problems = []
        # Relative paths have first call on the room, since they have nowhere else to be.
        for place in sorted(local, key=self._may_stay):
            try:
                self._settle(place)
            except (InputError, OSError) as error:
                problems.append(Problem(place.key, str(error)))
        if problems:
            raise mistakes(self._sweep, problems)

    def _settle(self, place: _Place) -> None:
        try:
            sizes = self._measured(place)
        except _CannotTravel as reason:
            if not self._may_stay(place):
                raise InputError(str(reason)) from None
            self.left_behind.append(place.value)
            self._section(place)[place.key[-1]] = place.prefix + place.value
            return
        self._sizes |= sizes
        self._section(place)[place.key[-1]] = place.prefix + UPLOADED + place.value

    def _take_files_in_args(self) -> None:
        """`args` stay as they are, being part of the cell: each file goes where they will lead."""
        variants = expand.variants(self._sweep, self._dimension or 1)
        builders = [(n.build, n.args) for variant in variants for n in variant.model.networks]
        if (spec := self._sweep.dataset).build:
            builders.append((spec.build, spec.args))
        present = [(build, args) for build, args in builders if _is_here(build)]
        named = dict.fromkeys(found for each in present for found in files_in_args(*each))
        for text, path in named:
            try:
                sizes = self._measured(_Place(("args",), str(path), [path].copy))
            except _CannotTravel:
                self.left_behind.append(str(path))
                continue
            self._sizes |= sizes
            name = os.path.normpath(text)
            is_inside = not is_absolute(text) and not name.startswith("..")
            if is_inside and path == Path(name).absolute() and name not in _JOBS_OWN:
                self._in_working_folder[name] = path
                self._sizes[path] *= 2

    def _measured(self, place: _Place) -> dict[Path, int]:
        room, sizes = MAX_BYTES - sum(self._sizes.values()), {}
        for path in place.files():
            if not path.exists():
                raise _CannotTravel(missing(str(path), str(place.key[-1])))
            if path not in self._sizes and path not in sizes:
                header = 100 + 2 * len(os.fsencode(path))
                sizes[path] = header + (0 if path.is_dir() else path.stat().st_size)
                room -= sizes[path]
            if room < 0:
                raise _CannotTravel(
                    f"{place.value} takes the upload past its limit of {MAX_BYTES >> 20} MiB: "
                    + _ELSEWHERE
                )
        return sizes

    def _section(self, place: _Place) -> Any:
        section = self._content
        for name in place.key[:-1]:
            if name == "files" and not isinstance(section[name], list):
                section[name] = [section[name]]  # one may be written without brackets
            section = section[name]
        return section

    def _may_stay(self, place: _Place) -> bool:
        return is_absolute(str(self._section(place)[place.key[-1]]).removeprefix(place.prefix))

    def _data_places(self) -> Iterator[_Place]:
        spec = self._sweep.dataset
        if root := spec.root:
            yield _Place(("dataset", "root"), root, self._named_set)
        if path := spec.path:
            yield _Place(("dataset", "path"), path, lambda: _tree(Path(path)))
        if class_map := spec.class_map:
            yield _Place(("dataset", "class_map"), class_map, lambda: [Path(class_map)])
        yield from _builder_places(("dataset",), spec.build)

    def _named_set(self) -> Iterator[Path]:
        if not (files := data.stored_files(self._sweep.dataset)):
            raise _CannotTravel
        return map(Path, files)

    def _model_places(self) -> Iterator[_Place]:
        for name, model in self._sweep.models.items():
            for at, (key, network) in enumerate(expand.keyed_networks(name, model)):
                yield from _builder_places(key, network.build)
                if network.weights:
                    files = partial(self._filled_in, name, at, None)
                    yield _Place((*key, "weights"), network.weights, files)
                for number, location in enumerate(network.files):
                    files = partial(self._filled_in, name, at, number)
                    yield _Place((*key, "files", number), location, files)

    def _filled_in(self, name: str, at: int, number: int | None) -> Iterator[Path]:
        """What a network's `weights`, or an entry of its `files`, names under all its noise."""

        def location(variant: expand.Variant) -> Path:
            network = variant.model.networks[at]
            return Path(str(network.weights) if number is None else network.files[number])

        alone = self._sweep.model_copy(update={"models": {name: self._sweep.models[name]}})
        # Without the data, two made-up sizes tell whether the names depend on the size.
        first, *others = (
            [location(variant) for variant in expand.variants(alone, d)]
            for d in ([self._dimension] if self._dimension else [1, 10**6])
        )
        if others not in ([], [first]):
            raise _CannotTravel(
                "these file names depend on the size of an input, which only the cluster can "
                f"see: name them by the value that 'noise' gives, or {_ELSEWHERE}"
            )
        return (path for top in first for path in _tree(top))

    def _look_at_data(self) -> int | None:
        """The noise's dimension, unless the data are the cluster's or come from a builder."""
        spec, typed = self._sweep.dataset, self._content["dataset"]
        paths = [path for path in (spec.path, spec.class_map) if path]
        if spec.build or any(locations.is_uri(p) or not Path(p).exists() for p in paths):
            return None
        # A job would download a named set to one node's temporary folder.
        download = bool(spec.root) and not is_absolute(str(typed["root"]))
        if spec.root and not download and not _holds_named_set(spec):
            return None
        try:
            examples = data.open_dataset(spec, download=download)
            spec.subset(examples.size)
            units = units_of(spec, examples.shape, data.features_of(spec, examples)) or ()
        except InputError as error:
            raise mistake(self._sweep, ("dataset",), str(error)) from error
        return math.prod(examples.shape) - units.count(FIXED)


class _CannotTravel(Exception):
    """Files are absent here, or too large."""


def read_uploaded_sweep() -> Sweep:
    """In a job: its sweep, which still names the lines of the file that the user wrote."""
    job = json.loads(Path(SWEEP_FILE).read_bytes())
    return _as_in_job(job["sweep"], Lines(job["file"], {tuple(k): n for k, n in job["lines"]}))


def _as_in_job(content: Any, lines: Lines) -> Sweep:
    return sweep_from(content, lines, Origin(Path(), lambda *_: True))


def _holds_named_set(spec: Dataset) -> bool:
    return not locations.is_uri(str(spec.root)) and bool(data.stored_files(spec))


def is_absolute(typed: str) -> bool:
    return expanded(typed).is_absolute() or locations.is_uri(typed)


def _is_here(build: str) -> bool:
    try:
        usercode.source_files(build)
    except (InputError, OSError):
        return False
    return True


def _builder_places(key: Key, build: str | None) -> Iterator[_Place]:
    """A module or a library's model is not uploaded: the cluster has it installed."""
    if build and (folder := hub.folder_of(build)):
        yield _Place(
            (*key, "build"), folder, lambda: _tree(Path(folder)), build.removesuffix(folder)
        )
    if build and usercode.kind(build) in ("file", "exported"):
        own = Path(build if usercode.kind(build) == "exported" else build.rpartition(":")[0])
        yield _Place(
            (*key, "build"), build, lambda: usercode.source_files(build) if own.exists() else [own]
        )


def _tree(top: Path) -> Iterator[Path]:
    """Lazily, so that a huge folder is given up early, and without hidden files."""
    yield top
    if top.is_dir():
        for child in top.iterdir():
            if not child.name.startswith(".") and child.exists():
                yield from _tree(child)

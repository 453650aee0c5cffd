"""Builders: the code behind a `build` key, hashed without running it and run as it was hashed."""

import ast
import builtins
import difflib
import hashlib
import importlib
import importlib.util
import itertools
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, Literal, NamedTuple, cast

from raycert import edited, extras, locations, model_files
from raycert.errors import InputError, RaycertError

CLASSIFIERS = ("cifar_resnet20", "cifar_resnet110", "lenet", "wrn_40_2")
DENOISERS = ("dncnn",)

HUB_LIBRARIES = ("transformers", "diffusers")

# An "exported" model is complete in its file: see `model_files`.
Kind = Literal[
    "built_in", "torchvision", "timm", "transformers", "diffusers", "exported", "file", "module"
]

_PRIVATE = "_raycert_builder_"  # how the name of each `_PrivatePackage` starts
_package_numbers = itertools.count()
_packages: dict[str, "_PrivatePackage"] = {}
# Installed modules that hold a builder, each with the source text that it was run from, if known.
_imported: dict[str, tuple[str | None, ModuleType]] = {}


class _Source(NamedTuple):
    path: Path
    text: str


def kind(build: str) -> Kind:
    """What `build` names. Refuses a value that has none of the known forms."""
    where, colon, function = build.rpartition(":")
    if build.endswith(".pt2"):
        return "exported"
    if build.startswith("torchvision:"):
        return "torchvision"
    if build.startswith("timm:"):
        return "timm"
    library, _, name = build.partition(":")
    # Without a slash it is a function of the library, such as its from_pretrained.
    if library in HUB_LIBRARIES and "/" in name:
        return cast(Kind, library)
    if where.endswith(".py") and _is_dotted(function):
        return "file"
    if colon and _is_dotted(where) and _is_dotted(function):
        return "module"
    if build in CLASSIFIERS + DENOISERS:
        return "built_in"
    if library in HUB_LIBRARIES:
        raise InputError(
            f"'{build}' is no folder: name one, or a hub model as {library}:OWNER/NAME"
        )
    if model_files.format_of(build):
        return "exported"
    close = difflib.get_close_matches(build.lower(), CLASSIFIERS + DENOISERS, n=1, cutoff=0.7)
    raise InputError(
        f"'{build}' is no known builder: "
        + (f"did you mean '{close[0]}'? Otherwise " if close else "")
        + f"use {', '.join(CLASSIFIERS + DENOISERS)}, torchvision:NAME, timm:NAME, "
        "transformers:NAME, file.py:function, package.module:function or a file that ends in "
        + ", ".join(model_files.FORMATS)
    )


def portable_name(build: str) -> str:
    """`build` without its folder and file name, which do not change what it builds."""
    if kind(build) == "exported":
        return model_files.suffix_of(build)
    if kind(build) in HUB_LIBRARIES:  # the hash of its weights tells revisions and owners apart
        return f"{kind(build)}:{build.partition('@')[0].rpartition('/')[2]}"
    return f".py:{build.rpartition(':')[2]}" if kind(build) == "file" else build


def source_files(build: str) -> list[Path]:
    """The local files that make up a user's builder, its own first."""
    if kind(build) == "exported":
        return [] if locations.is_uri(build) else list(map(Path, model_files.parts(build).values()))
    return [source.path for source in _sources(build).values()]


def source_digest(build: str) -> str | None:
    """A hash of a user's builder, wherever it lies. None for a library's."""
    if kind(build) == "exported":
        return model_files.digest(build)
    sources = _sources(build)
    return _digest(sources) if sources else None


def load(build: str, digest: str | None = None) -> Callable[..., Any]:
    """The function that `build` names, as its files stand now. They must hash to `digest`."""
    sources = _sources(build)
    if not sources:
        raise InputError(f"'{build}' names no function: write it as file.py:function")
    if digest is not None and digest != _digest(sources):
        raise changed(build)
    where, _, name = build.rpartition(":")
    found: Any
    with reporting(build):
        _forget_outdated(build, sources)
        if kind(build) == "file":
            found = _PrivatePackage(sources).import_builder()
        else:
            found = _import_installed(where, sources[where])
    for part in name.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), n=1)
            remedy = f"did you mean '{close[0]}'?" if close else "name a function that it defines"
            raise InputError(f"{where} has no '{name}': {remedy}")
        found = getattr(found, part)
    if not callable(found):
        raise InputError(f"{build} cannot be called: name a function or a class")
    return found  # type: ignore[no-any-return]


def module_beside(function: Callable[..., Any], name: str) -> str:
    """For unpickling: the name in `sys.modules` of what a loaded builder imports as `name`."""
    package = function.__module__.partition(".")[0]
    if package not in _packages:
        return name
    if name == "__main__":
        return function.__module__
    return f"{package}.{name}" if name in _packages[package].names else name


def changed(location: str) -> InputError:
    return InputError(
        f"{location} has changed since the run was planned: submit again to certify it as it is now"
    )


@contextmanager
def building(build: str) -> Iterator[None]:
    """As `reporting`, and what the builder prints stays out of the results. Not for threads."""
    with reporting(build), redirect_stdout(sys.stderr):
        yield


@contextmanager
def reporting(build: str) -> Iterator[None]:
    """Tell a failure in a builder as one message, with its line where it is the user's."""
    try:
        yield
    except RaycertError:
        raise
    except (Exception, SystemExit) as error:
        remedy = "correct the builder or its 'args'"
        if isinstance(error, ModuleNotFoundError):
            remedy = extras.install_command(error.name) or (
                "install it, or put it beside the builder and name it in an import statement"
            )
        if isinstance(error, SystemExit):
            remedy = "put a script's own work, such as argparse, under if __name__ == '__main__'"
        raise InputError(
            f"{build} failed{place_of(error)} ({cause_of(error)}): {remedy}"
        ) from error


def place_of(error: BaseException) -> str:
    """The last line of a builder's code that the error passed through, as " at FILE, line N"."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_PRIVATE) or module in _imported or _is_users(frame):
            place = f" at {frame.f_code.co_filename}, line {line}"
    return place


def cause_of(error: BaseException) -> str:
    return re.sub(rf"{_PRIVATE}\d+\.?", "", f"{type(error).__name__}: {error}")


def _is_users(frame: FrameType) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    file = Path(frame.f_code.co_filename)
    is_known = package == "raycert" or package in sys.stdlib_module_names
    return not is_known and not edited.is_library(file) and file.is_file()


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _digest(sources: dict[str, _Source]) -> str:
    (_, first), *others = sources.items()
    parts = [first.text, sorted((name, source.text) for name, source in others)]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _sources(build: str) -> dict[str, _Source]:
    """The modules behind `build` by their names, its own first."""
    where = build.rpartition(":")[0]
    if kind(build) == "module":
        return {where: _read(_installed_file(where))[0]}
    if kind(build) != "file":
        return {}
    if locations.is_uri(where):
        raise InputError(f"{where} is code, which must be a local file: copy it beside the sweep")
    file = Path(where)
    sources: dict[str, _Source] = {}
    queue = [(file.stem.replace(".", "_"), file)]
    for name, path in queue:  # the queue grows by the files that each one imports
        if name not in sources:
            sources[name], tree = _read(path)
            package = path.parent.relative_to(file.parent).parts
            for parts in _imports(tree, package):
                queue += _siblings(file.parent, parts)
    return sources


def _read(path: Path) -> tuple[_Source, ast.Module]:
    try:
        text = importlib.util.decode_source(path.read_bytes())
        return _Source(path, text), ast.parse(text, path)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): correct the path") from None
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python in UTF-8: correct it ({error})") from None


def _imports(tree: ast.Module, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Every dotted name that the module might import, also inside its functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package) + 1:
            base = package[: len(package) + 1 - node.level] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            yield from ((*base, alias.name) for alias in node.names)
        elif package and isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            # `from package import *` imports the submodules that this list names.
            names = [item.value for item in ast.walk(node) if isinstance(item, ast.Constant)]
            yield from ((*package, str(name)) for name in names)


def _siblings(folder: Path, parts: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    """The files under `folder` that importing `parts` runs."""
    for depth in range(1, len(parts) + 1):
        stem = folder.joinpath(*parts[:depth])
        for path in (stem / "__init__.py", stem.parent / f"{stem.name}.py"):
            # The listing has the true letter case: `from models import Net` is not net.py on macOS.
            entry = stem if path.name == "__init__.py" else path
            if path.is_file() and entry.name in os.listdir(entry.parent):  # noqa: PTH208
                yield ".".join(parts[:depth]), path
                break


def _installed_file(module: str) -> Path:
    top, *rest = module.split(".")
    importlib.invalidate_caches()
    # Asking for the whole name would import the packages above it.
    spec = None if top == "__main__" else importlib.util.find_spec(top)
    if spec and not rest and (spec.origin or "").endswith(".py"):
        return Path(str(spec.origin))
    for folder in (spec and spec.submodule_search_locations) or ():
        if file := dict(_siblings(Path(folder), tuple(rest))).get(".".join(rest)):
            return file
    raise InputError(
        f"no module '{module}' is installed: install it, or give its file, as in "
        f"{module.replace('.', '/')}.py:function"
    )


def _forget_outdated(build: str, sources: dict[str, _Source]) -> None:
    """Drop what this process has imported for `build`, if the user has edited it since."""
    files = [source.path for source in sources.values() if not edited.is_library(source.path)]
    if not files:
        return
    needed = {package for file in files for package in edited.imported_packages(file)}
    own = {name.partition(".")[0] for name in sources}
    is_in_a_package = "." in next(iter(sources)) or files[0].name == "__init__.py"
    if kind(build) == "file":
        needed -= own  # siblings are run afresh, and only share their names with other modules
    elif is_in_a_package:  # a lone module is run afresh without touching the user's import of it
        needed |= own
    forgotten = edited.forget_outdated(needed)
    for name in list(_imported):
        if name.partition(".")[0] in forgotten:
            del _imported[name]


def _import_installed(name: str, source: _Source) -> ModuleType:
    """The module as its file stands now, even if the user imported it before an edit."""
    if name not in _imported:
        may_be_outdated = name in sys.modules and not edited.is_library(source.path)
        text_run = None if may_be_outdated else source.text
        _imported[name] = text_run, importlib.import_module(name)
    text_run, module = _imported[name]
    if text_run != source.text and module.__spec__:
        module = importlib.util.module_from_spec(module.__spec__)
        _run(source, module)
        _imported[name] = source.text, module
    return module


def _run(source: _Source, module: ModuleType) -> None:
    # From the text that was hashed: cached bytecode misses an edit within the same second.
    exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))


class _PrivatePackage(Loader):
    """A builder's file and its siblings, imported as a package that nothing else can see.

    Research code is full of `utils.py` and `datasets.py`. Putting its folder on `sys.path` would
    hand those to other builders and to libraries, so its modules get their own `__import__`.
    """

    def __init__(self, sources: dict[str, _Source]) -> None:
        self._sources = sources
        self._package = f"{_PRIVATE}{next(_package_numbers)}"
        self._builtins = {**vars(builtins), "__import__": self._import}
        # A folder without an __init__.py counts when something inside it is imported.
        self.names = {
            name.rsplit(".", up)[0] for name in sources for up in range(name.count(".") + 1)
        }

    def import_builder(self) -> ModuleType:
        _packages[self._package] = self
        # One finder serves all packages. It stays, because a builder may import at any time.
        if _PrivatePackage not in sys.meta_path:
            sys.meta_path.insert(0, _PrivatePackage)
        return importlib.import_module(f"{self._package}.{next(iter(self._sources))}")

    @staticmethod
    def find_spec(fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, _, name = fullname.partition(".")
        package = _packages.get(top)
        if package is None or (name and name not in package.names):
            return None
        source = package._sources.get(name)
        is_package = source is None or (source.path.name == "__init__.py" and name != "__init__")
        return ModuleSpec(fullname, package, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        if source := self._sources.get(module.__name__.partition(".")[2]):
            vars(module).update(__builtins__=self._builtins, __file__=str(source.path))
            _run(source, module)

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self.names:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

"""Python imports a module once, so a notebook would keep running code that has since been edited.

Files are judged by their times, since the user may have imported them before raycert saw them.
"""

import ast
import inspect
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

import psutil

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_NEVER_FORGOTTEN = {"raycert", "__main__", "__mp_main__", *sys.stdlib_module_names}
_CLOCK_LAG = 0.02  # seconds by which a file's time can trail the clock

_imported_after: dict[str, float] = {}  # by package
_latest_look: float = psutil.Process().create_time()  # at which modules are imported


def is_library(file: Path) -> bool:
    """A library is not edited in place, and may not survive being run twice."""
    return not _LIBRARY_FOLDERS.isdisjoint(file.parts)


def imported_packages(file: Path) -> set[str]:
    """The top-level names in a file's import statements, also inside its functions."""
    names = []
    # A file that cannot be parsed is reported by the import that needs it.
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


def forget_outdated(packages: Iterable[str]) -> set[str]:
    """Have the next import of `packages` run the user's code as it stands on disk.

    Returns the packages that were forgotten: those edited, and those that import one.
    """
    global _latest_look
    now, files = time.time(), _users_files()
    for package in files:
        _imported_after.setdefault(package, _latest_look)
    _latest_look = now
    edited = {package for package in files if _is_edited(package, files[package])}
    if not edited:
        return set()

    @cache  # on demand, since parsing a large package takes seconds
    def imports(package: str) -> set[str]:
        return {name for file in files.get(package, ()) for name in imported_packages(file)}

    needed = list(packages)
    for package in needed:  # the list grows by the packages that each one imports
        needed += imports(package).difference(needed)

    outdated: set[str] = set()
    found = edited.intersection(needed)
    while found:
        outdated |= found
        found = {package for package in files if imports(package) & outdated} - outdated
    for package in outdated:
        _forget(package, files[package])
    return outdated


def _users_files() -> dict[str, list[Path]]:
    """The source files that have been imported, by package, without those of libraries."""
    files: dict[str, list[Path]] = {}
    skipped = set(_NEVER_FORGOTTEN)
    for name, module in sys.modules.copy().items():
        package = name.partition(".")[0]
        if package in skipped or not (file := _file_of(module)):
            continue
        if is_library(file):
            skipped.add(package)
        elif file.suffix == ".py":
            files.setdefault(package, []).append(file)
    return {package: found for package, found in files.items() if package not in skipped}


def _file_of(module: object) -> Path | None:
    file = inspect.getattr_static(module, "__file__", None)  # getattr would wake a lazy module
    return Path(file) if isinstance(file, str) else None


def _is_edited(package: str, files: list[Path]) -> bool:
    try:
        # A file that is moved or copied into place can keep its mtime, but not its ctime.
        latest_edit = max(max(found.st_mtime, found.st_ctime) for found in map(Path.stat, files))
    except FileNotFoundError:
        return True
    except NotADirectoryError:  # imported from a zip archive
        return False
    return latest_edit > _imported_after[package] - _CLOCK_LAG


def _forget(package: str, files: list[Path]) -> None:
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] == package:
            file = _file_of(module)
            is_compiled = file is not None and file.suffix != ".py"  # and cannot be loaded twice
            if not is_compiled:
                del sys.modules[name]
    for file in files:
        with suppress(OSError):  # cached bytecode misses an edit within the same second
            Path(cache_from_source(str(file))).unlink()
    del _imported_after[package]

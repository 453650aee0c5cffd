"""Creating folders, and files that must not replace another nor be seen half written."""

import os
import uuid
from pathlib import Path

from raycert.errors import InputError


def make_folder(path: Path) -> None:
    """Create a folder that the user named, with its parents, unless it is there."""
    try:
        refuse_blocked(path)
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _no_folder(path, error.strerror) from error


def refuse_blocked(path: Path) -> None:
    """What can be told about making a folder without trying."""
    if any(os.path.lexists(place) and not place.is_dir() for place in (path, *path.parents)):
        raise _no_folder(path, "a file is in the way")


def _no_folder(path: Path, cause: str | None) -> InputError:
    return InputError(f"cannot make the folder {path} ({cause}): name another place")


def write_new(path: Path, content: bytes) -> bool:
    """Create `path` whole and return True, or leave what is there and return False."""
    staged = path.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        with staged.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(staged, path)  # unlike a rename, it fails if the name is taken
        except OSError:
            if os.path.lexists(path):
                return False
            staged.rename(path)  # a volume without hard links
        return True
    finally:
        staged.unlink(missing_ok=True)

"""Creating folders, and files that must not replace another nor be seen half written."""

import os
import uuid
from pathlib import Path

from raycert.errors import InputError


def make_folder(path: Path) -> None:
    """Create a folder that the user named, with its parents, unless it is there."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        is_blocked = isinstance(error, FileExistsError | NotADirectoryError)
        cause = "a file is in the way" if is_blocked else error.strerror
        raise InputError(f"cannot make the folder {path} ({cause}): name another place") from error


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

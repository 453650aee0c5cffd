"""Creating folders, and files that are there whole or not at all."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from raycert.errors import InputError, RaycertError

UNFINISHED = ".unfinished"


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


@contextmanager
def staged(folder: Path, content: bytes) -> Iterator[Path]:
    """A hidden file in `folder` with all of `content` on disk. It is removed unless it is moved."""
    path = folder / f".{uuid.uuid4().hex}{UNFINISHED}"
    try:
        with path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield path
    finally:
        with suppress(OSError):  # it must not hide the error that matters
            path.unlink()


@contextmanager
def naming(file: Path | str) -> Iterator[None]:
    """Make an error name this file. A full disk's names none, and others name the staged one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(file)) from error


def write_new(path: Path, content: bytes) -> bool:
    """Create `path` whole and return True, or leave what is there and return False."""
    with naming(path), staged(path.parent, content) as new:
        try:
            os.link(new, path)  # unlike a rename, it fails if the name is taken
        except OSError:
            if os.path.lexists(path):
                return False
            new.rename(path)  # a volume without hard links
    return True


def write_whole(path: Path, content: bytes) -> None:
    """Write a file that the user named. If that fails, the former file is as it was."""
    make_folder(path.parent)
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content)  # a link stays a link
    except OSError as error:
        raise RaycertError(
            f"cannot write {path} ({error.strerror}): make room or get access there, or name "
            "another place"
        ) from error


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or an open descriptor, none of which can be replaced."""
    if not path.exists():
        return False
    if not path.is_file():
        return True
    # /dev/stdout leads to a plain file when the shell has redirected it.
    descriptors = Path("/dev/fd").resolve()
    while path.parent.resolve() != descriptors:
        if not path.is_symlink():
            return False
        path = path.parent / path.readlink()
    return True


def _replace(path: Path, content: bytes) -> None:
    try:
        former = path.stat()
    except FileNotFoundError:
        with staged(path.parent, content) as new:
            new.replace(path)
        return
    os.close(os.open(path, os.O_WRONLY))  # a rename would go over a write-protected file
    try:
        with staged(path.parent, content) as new:
            with suppress(OSError):  # not every user may set them, nor does every volume have them
                os.chown(new, former.st_uid if os.geteuid() == 0 else -1, former.st_gid)
            with suppress(OSError):
                new.chmod(stat.S_IMODE(former.st_mode))
            new.replace(path)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
            raise
        _overwrite(path, content)


def _overwrite(path: Path, content: bytes) -> None:
    """For a file in a folder that we may not change, or one that is mounted into a container."""
    former = path.read_bytes()
    try:
        _write_over(path, content)
    except BaseException:
        _write_over(path, former)  # it fits, because its room was never given up
        raise


def _write_over(path: Path, content: bytes) -> None:
    with path.open("r+b") as file:
        file.write(content)
        file.truncate()

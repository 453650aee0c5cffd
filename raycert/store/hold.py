"""Holding a local run: one writer at a time, who stays with the folder if it is moved."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

STAGING = "staging"
LOCK = f"{STAGING}/lock"


@dataclass(frozen=True)
class Hold:
    root: Path  # leads to the folder under any later name, where the system has such paths
    lock: os.stat_result

    @property
    def is_intact(self) -> bool:
        """False once the run was deleted or emptied, or has gone where `root` does not lead."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.path.samestat((self.root / LOCK).stat(), self.lock)
        return False


@contextmanager
def hold(folder: Path, on_busy: Callable[[], None]) -> Iterator[Hold]:
    """Lock `folder`, calling `on_busy` before waiting for another holder. A kill releases it."""
    with ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        by_descriptor = Path(f"/proc/self/fd/{descriptor}")  # Linux has it
        root = by_descriptor if by_descriptor.is_dir() else folder
        (root / STAGING).mkdir(exist_ok=True)
        lock = filelock.FileLock(root / LOCK)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            on_busy()
            lock.acquire()
        stack.callback(lock.release)
        yield Hold(root, (root / LOCK).stat())


def is_held(folder: Path) -> bool:
    """Whether a process holds `folder` now. Looking writes nothing, so any reader can."""
    try:
        with (folder / LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False

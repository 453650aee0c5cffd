"""A process that clears up after a local Ray, even if the driver is killed.

Ray's agents outlive a killed driver, and go on writing logs. As a script this imports nothing of
raycert, so that it starts at once.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

EXIT_SECONDS = 2.0


@contextmanager
def watching(folder: Path) -> Iterator[None]:
    """When this ends, or this process does, so do `folder` and the Ray whose home it is."""
    with subprocess.Popen(
        [sys.executable, "-P", __file__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # out of reach of a signal to the driver's group
    ) as janitor:
        try:
            yield
        finally:
            janitor.communicate(b"x")  # a fork of this process may keep the pipe open


def clear_up(folder: str) -> None:
    # Only Ray's own processes have this home. Its workers end when those do.
    found = psutil.process_iter(["environ"])
    rays = [process for process in found if (process.info["environ"] or {}).get("HOME") == folder]
    for process in rays:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(rays, EXIT_SECONDS)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read(1)  # returns too when the driver dies
    clear_up(sys.argv[1])

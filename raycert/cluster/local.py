"""A private Ray that stays on this machine.

Left to itself, Ray reports usage, finds its address through a public DNS server, asks cloud
metadata addresses where it is, and writes a token into the home folder. Ray reads much of this
when it is imported, so this module imports it late.
"""

import logging
import os
import secrets
import shutil
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from raycert.cluster import janitor
from raycert.errors import InputError, RaycertError

# Socket paths end at 107 bytes, and Ray adds 64 to its folder's.
LONGEST_TEMP_FOLDER = 43
# Results are a few kilobytes. Ray's default reserves 30% of the memory.
OBJECT_STORE_BYTES = 256 * 2**20

# One for the process, because Ray keeps the first token that it reads.
_TOKEN = secrets.token_hex(32)


def private_environment(home: Path) -> dict[str, str]:
    """The variables that keep Ray's own processes on loopback, with `home` as their home."""
    # Finding this file is the only thing that makes Ray skip its metadata probe.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),  # what `pip --user` installed is in the real home
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled://",  # an opted-out head still sends one report
        "SPT_NOENV": "1",  # or a process that renames itself wipes the HOME that `janitor` reads
    }


@contextmanager
def short_temp_folder() -> Iterator[Path]:
    length = len(os.fsencode(tempfile.gettempdir())) + len("/raycert-12345678")
    parent = None if length <= LONGEST_TEMP_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory("", "raycert-", parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def local_ray() -> Iterator[None]:
    real_home = str(Path.home())
    with (
        short_temp_folder() as folder,
        janitor.watching(folder),
        _environment(private_environment(folder)),
    ):
        import ray
        from ray._private import ray_constants

        if ray.is_initialized():
            raise InputError("this process already uses Ray: pass address='auto' to run on it")
        ray_constants.ENABLE_RAY_CLUSTER = False  # in case a program imported Ray before us
        try:
            with _explaining_failed_start(folder):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    num_cpus=_usable_cpus(),
                    resources={"TPU": 0},  # or Ray asks a metadata address whether there is one
                    object_store_memory=OBJECT_STORE_BYTES,
                    runtime_env={"env_vars": {"HOME": real_home}},  # models' caches live there
                    _temp_dir=str(folder),
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                )
            os.environ["HOME"] = real_home
            yield
        finally:
            ray.shutdown()


def _usable_cpus() -> int:
    """Ray heeds a container's quota, but not the affinity that `taskset` or Slurm sets."""
    from ray._private.utils import get_num_cpus

    cpus = int(get_num_cpus(override_docker_cpu_warning=True))
    if sys.platform == "linux":
        cpus = min(cpus, len(os.sched_getaffinity(0)))
    return max(cpus, 1)


@contextmanager
def _explaining_failed_start(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray raises the bare class
        raise RaycertError(
            f"the local Ray did not start ({error}). It waits only 30 s for itself, which a very "
            f"busy machine can miss: try again, or use --inline{_keep_logs(folder)}"
        ) from error


def _keep_logs(folder: Path) -> str:
    """Move Ray's logs out of the folder that is about to go, and say where to."""
    for logs in folder.glob("session_*/logs"):
        with suppress(OSError):  # a full disk may be why Ray failed
            kept = tempfile.mkdtemp(prefix="raycert-ray-", dir=folder.parent)
            return f". Its logs are in {shutil.move(logs, kept)}"
    return ""


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)

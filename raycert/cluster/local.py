"""A private Ray that stays on this machine.

Left to itself, Ray reports usage, finds its address through a public DNS server, asks cloud
metadata addresses where it is, and writes a token into the home folder. Ray reads much of this
when it is imported, so this module imports it late.
"""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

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
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled://",  # an opted-out head still sends one report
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
    # Ray would start its workers at nice 15, at which any other work all but stops them.
    priority = {"RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0")}  # noqa: SIM112
    with short_temp_folder() as folder, _environment(private_environment(folder) | priority):
        import ray
        from ray._private import ray_constants

        if ray.is_initialized():
            raise InputError("this process already uses Ray: pass address='auto' to run on it")
        ray_constants.ENABLE_RAY_CLUSTER = False  # in case a program imported Ray before us
        try:
            with _explaining_failed_start():
                ray.init(
                    address="local",
                    include_dashboard=False,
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


@contextmanager
def _explaining_failed_start() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray raises the bare class
        raise RaycertError(
            f"the local Ray did not start ({error}). It waits only 30 s for itself, which a very "
            "busy machine can miss: try again, or use --inline"
        ) from error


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

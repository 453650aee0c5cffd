"""The two ways for a driver to get a pool of Ray actors. Neither imports Ray until it is used."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from raycert.cluster.local import local_ray
from raycert.errors import InputError, RaycertError
from raycert.sweep.sweep import Resources
from raycert.work import Pool

CONNECT_SECONDS = 10


@contextmanager
def on_local_ray(resources: Resources, tell: Callable[[str], None]) -> Iterator[Pool]:
    tell("Starting a local Ray.")
    with local_ray(), _without_rays_notices():
        from raycert.cluster.pool import RayPool

        with closing(RayPool(resources, tell, local=True)) as pool:
            yield pool


@contextmanager
def on_this_cluster(resources: Resources, tell: Callable[[str], None]) -> Iterator[Pool]:
    from raycert.cluster.pool import RayPool

    with joined(tell), closing(RayPool(resources, tell, local=False)) as pool:
        yield pool


@contextmanager
def joined(tell: Callable[[str], None]) -> Iterator[None]:
    """The cluster that this node belongs to, or that this process is already connected to."""
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_without_rays_notices())
            stack.callback(ray.shutdown)
            tell(f"Joined the Ray cluster at {_join()}.")
        yield


@contextmanager
def _without_rays_notices() -> Iterator[None]:
    """Ray tells of each lost worker on stdout, amid the results, and has no setting to stop it."""
    from ray._private import worker

    printing = worker.print_to_stdstream
    worker.print_to_stdstream = lambda data, ignore_prefix: None
    try:
        yield
    finally:
        worker.print_to_stdstream = printing


def _join() -> str:
    import ray
    from ray.exceptions import AuthenticationError

    address = _live_address()
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except AuthenticationError as error:
        raise InputError(
            f"the Ray cluster at {address} does not accept this process: give it the "
            "RAY_AUTH_TOKEN and RAY_AUTH_MODE that 'ray start' had"
        ) from error
    except (ConnectionError, RuntimeError) as error:  # RuntimeError: versions differ
        raise RaycertError(
            f"cannot join the Ray cluster at {address} ({' '.join(str(error).split())}): run this "
            "on one of its nodes and with its Python, or use --address http://HEAD:8265"
        ) from error
    return address


def _live_address() -> str:
    """Where 'auto' leads. Ray would retry a dead address for minutes."""
    from ray._private.services import canonicalize_bootstrap_address

    if "://" in os.getenv("RAY_ADDRESS", "") or os.getenv("RAY_ADDRESS") == "local":
        raise InputError(
            "'auto' follows RAY_ADDRESS, which must then be the head's HOST:PORT: unset it, or "
            "send a job with --address http://HEAD:8265"
        )
    address = None
    try:
        address = str(canonicalize_bootstrap_address("auto"))
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        where = f"at {address}" if address else "on this node"
        raise RaycertError(
            f"no Ray cluster runs {where}: start one with 'ray start', correct RAY_ADDRESS, or "
            "leave out --address"
        ) from error
    return address

"""The two ways for a driver to get a pool of Ray actors. Neither imports Ray until it is used."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from raycert.cluster.local import local_ray
from raycert.errors import RaycertError
from raycert.sweep.sweep import Resources
from raycert.work import Pool


@contextmanager
def on_local_ray(resources: Resources, tell: Callable[[str], None]) -> Iterator[Pool]:
    tell("Starting a local Ray.")
    with local_ray():
        from raycert.cluster.pool import RayPool

        with closing(RayPool(resources, tell, local=True)) as pool:
            yield pool


@contextmanager
def on_this_cluster(resources: Resources, tell: Callable[[str], None]) -> Iterator[Pool]:
    """The cluster that this node belongs to, or that this process is already connected to."""
    import ray

    from raycert.cluster.pool import RayPool

    ours = not ray.is_initialized()
    try:
        if ours:
            ray.init(address="auto", log_to_driver=False, logging_level="ERROR")
    except ConnectionError as error:
        raise RaycertError(
            "no Ray cluster runs on this node: start one with 'ray start', or leave out --address"
        ) from error
    try:
        with closing(RayPool(resources, tell, local=False)) as pool:
            yield pool
    finally:
        if ours:
            ray.shutdown()

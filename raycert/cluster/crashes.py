"""Which rewrites have ended a worker. It is kept on Ray's head, for the workers of every node."""

import uuid
from dataclasses import dataclass, field

from ray.experimental import internal_kv

from raycert.sampling.crashes import Crashes

_NAMESPACE = "raycert"


@dataclass(frozen=True)
class ClusterCrashes(Crashes):
    """Of one worker. What it learns holds for the workers of the same pool, and no later one."""

    pool: str
    worker: str = field(default_factory=lambda: uuid.uuid4().hex)

    def has_crashed(self, trial: str) -> bool:
        return bool(internal_kv._internal_kv_exists(self._crashed(trial), namespace=_NAMESPACE))

    def note(self, trial: str | None) -> None:
        if trial is None:
            internal_kv._internal_kv_del(self.worker, namespace=_NAMESPACE)
        else:
            internal_kv._internal_kv_put(self.worker, trial, namespace=_NAMESPACE)

    def blame(self) -> str | None:
        """Once the worker is lost: bar the rewrite that it was trying, and name it."""
        noted = internal_kv._internal_kv_get(self.worker, namespace=_NAMESPACE)
        if noted is None:
            return None
        trial: str = noted.decode()
        internal_kv._internal_kv_put(self._crashed(trial), "", namespace=_NAMESPACE)
        self.note(None)
        _architecture, _, rewrite = trial.partition(" ")
        return rewrite

    def _crashed(self, trial: str) -> str:
        return f"{self.pool} {trial}"

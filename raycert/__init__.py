"""Certified adversarial robustness by randomized smoothing. These names are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raycert.analysis.run import Run, open_run
    from raycert.api import submit
    from raycert.errors import InputError, RaycertError
    from raycert.maths.public import (
        certification_objective,
        certified_radius,
        divergence_dual_radius,
        lagrangian,
        total_variation,
        wasserstein_radius,
    )
    from raycert.notebook import certify, predict
    from raycert.sweep.sweep import Sweep

__all__ = [
    "InputError",
    "RaycertError",
    "Run",
    "Sweep",
    "certification_objective",
    "certified_radius",
    "certify",
    "divergence_dual_radius",
    "lagrangian",
    "open_run",
    "predict",
    "submit",
    "total_variation",
    "wasserstein_radius",
]

# Lightest first: a name is found before any heavier library, such as torch, is imported.
_HOMES = "errors", "maths.public", "sweep.sweep", "analysis.run", "api", "notebook"


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'raycert' has no attribute '{name}'")
    homes = (import_module(f"raycert.{home}") for home in _HOMES)
    return next(getattr(home, name) for home in homes if hasattr(home, name))


def __dir__() -> list[str]:
    return list(__all__)

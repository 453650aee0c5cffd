"""Certified adversarial robustness by randomized smoothing. These names are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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
    from raycert.run import Run, open_run
    from raycert.serving import Smoothed, certify, load, predict
    from raycert.sweep.sweep import Sweep

__all__ = [
    "InputError",
    "RaycertError",
    "Run",
    "Smoothed",
    "Sweep",
    "certification_objective",
    "certified_radius",
    "certify",
    "divergence_dual_radius",
    "lagrangian",
    "load",
    "open_run",
    "predict",
    "submit",
    "total_variation",
    "wasserstein_radius",
]

# A name's module is imported on first use, so that reading a run loads neither torch nor Ray.
_HOMES = {
    "errors": ["InputError", "RaycertError"],
    "sweep.sweep": ["Sweep"],
    "run": ["Run", "open_run"],
    "serving": ["Smoothed", "certify", "load", "predict"],
    "api": ["submit"],
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'raycert' has no attribute '{name}'")
    home = next((home for home, names in _HOMES.items() if name in names), "maths.public")
    return getattr(import_module(f"raycert.{home}"), name)


def __dir__() -> list[str]:
    return list(__all__)

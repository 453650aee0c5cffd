"""The sign-off: whether a run establishes a minimum certified accuracy, and on what grounds."""

from raycert.gate.rule import Gate, Verdict
from raycert.gate.signoff import sign_off

__all__ = ["Gate", "Verdict", "sign_off"]

"""The sign-off: whether a run establishes a minimum certified accuracy, and on what grounds."""

from raycert.gate.grounds import changes_since
from raycert.gate.rule import Gate, Verdict
from raycert.gate.signoff import sign_off

__all__ = ["Gate", "Verdict", "changes_since", "sign_off"]

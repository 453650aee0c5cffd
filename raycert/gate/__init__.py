"""The sign-off: whether a run establishes a minimum certified accuracy, and on what grounds."""

from raycert.gate.baseline import Baseline
from raycert.gate.early import UntilVerdict
from raycert.gate.formats import as_markdown, as_text
from raycert.gate.grounds import changes_since
from raycert.gate.question import Check
from raycert.gate.rule import Gate, Verdict
from raycert.gate.signoff import sign_off

__all__ = [
    "Baseline",
    "Check",
    "Gate",
    "UntilVerdict",
    "Verdict",
    "as_markdown",
    "as_text",
    "changes_since",
    "sign_off",
]

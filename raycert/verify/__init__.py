"""Checking a stored run from the outside: its votes against its model, its tables against both."""

from raycert.verify.verification import Verification, verify

__all__ = ["Verification", "verify"]

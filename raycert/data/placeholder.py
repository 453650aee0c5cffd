"""Stands in for the classes and functions that a pickle names, so that none of them runs."""

from typing import Any


class Placeholder:
    """Takes any arguments and does nothing but keep the state that it is given."""

    def __init__(self, *args: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state

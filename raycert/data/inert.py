"""What a pickle gets in place of the class or function that it names."""

from typing import Any


class Inert:
    """Takes any arguments and does nothing but keep the state that it is given."""

    def __init__(self, *args: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state

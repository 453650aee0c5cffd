"""The errors that reach users as one message, without a traceback."""


class RaycertError(Exception):
    """The job could not be done. The message gives the cause and, where there is one, a remedy."""


class InputError(RaycertError, ValueError):
    """Something that the user gave cannot be used as it is."""


class Interrupted(KeyboardInterrupt):
    """SIGINT or SIGTERM stopped a submit, after the votes that had arrived were stored."""

    def __init__(self, signal: int) -> None:
        super().__init__("Interrupted. The votes so far are stored: the same command resumes.")
        self.signal = signal

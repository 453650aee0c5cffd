"""The errors that reach users as one message, without a traceback."""


class RaycertError(Exception):
    """The job could not be done. The message gives the cause and, where there is one, a remedy."""


class InputError(RaycertError, ValueError):
    """Something that the user gave cannot be used as it is."""

"""Standard output and error that cannot end a job, nor decide its exit code."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import IO, Any, cast


@contextmanager
def guarded_stderr() -> Iterator[None]:
    """Drop what stderr does not take. It carries progress, which is worth less than the job."""
    with _guard(sys.stderr, _Guard) as stream, redirect_stderr(stream):
        yield


@contextmanager
def guarded_stdout() -> Iterator[None]:
    """Drop what a reader no longer wants, as `| head` does. Any other lost output is an error."""
    with _guard(sys.stdout, _ResultsGuard) as stream, redirect_stdout(stream):
        yield


class _Guard:
    """Stands in for a stream. A character that its encoding lacks is written as an escape."""

    def __init__(self, stream: IO[Any], *, is_open: bool) -> None:
        self._stream = stream
        self._is_open = is_open

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property
    def buffer(self) -> "_Guard":
        return type(self)(cast(Any, self._stream).buffer, is_open=self._is_open)

    def write(self, content: str | bytes) -> int:
        try:
            self._write(content)
        except OSError as error:
            self._on_failure(error)
        return len(content)

    def writelines(self, lines: Iterable[str | bytes]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._on_failure(error)

    def _write(self, content: str | bytes) -> None:
        try:
            self._stream.write(content)
        except UnicodeEncodeError:
            encoding = self.encoding
            self._stream.write(str(content).encode(encoding, "backslashreplace").decode(encoding))
        if content and not self._is_open:
            raise OSError(errno.EBADF, "it is closed")

    def _on_failure(self, error: OSError) -> None:
        """Progress that cannot be shown is dropped."""


class _ResultsGuard(_Guard):
    def _on_failure(self, error: OSError) -> None:
        if not isinstance(error, BrokenPipeError):
            raise OSError(f"cannot write to stdout ({error.strerror})") from error


@contextmanager
def _guard(stream: IO[str] | None, kind: type[_Guard]) -> Iterator[IO[str]]:
    _fill_closed_descriptors()
    if stream is None or getattr(stream, "closed", False):
        # It stays open, because a library's logger may keep it after the command.
        nowhere = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
        yield cast(IO[str], kind(nowhere, is_open=False))
        return
    try:
        yield cast(IO[str], kind(stream, is_open=True))
    finally:
        _settle(stream)


def _fill_closed_descriptors() -> None:
    """Or the next file to be opened becomes stderr, and a library's warning lands in the votes."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _settle(stream: IO[str]) -> None:
    """Python turns any exit code into 120 if a stream still holds text that it cannot write."""
    try:
        stream.flush()
    except OSError:
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())

"""The public face of a stored run."""

import os

import pyarrow as pa

from raycert.analysis.results import Results, read_results


class Run:
    """A run's tables, as Arrow tables. Get one from `open_run` or `submit`."""

    def __init__(self, results: Results) -> None:
        self._results = results

    def __repr__(self) -> str:
        return f"Run({self.uri!r})"

    @property
    def uri(self) -> str:
        return self._results.store.location

    @property
    def complete(self) -> bool:
        """Whether every planned example of every current cell has all the votes that it needs."""
        return self._results.complete

    @property
    def cells(self) -> pa.Table:
        """Every cell ever submitted. Only those marked `current` appear in the results."""
        return self._results.cells

    @property
    def votes(self) -> pa.Table:
        return self._results.votes

    @property
    def certificates(self) -> pa.Table:
        return self._results.certificates

    @property
    def accuracy(self) -> pa.Table:
        return self._results.accuracy

    @property
    def failures(self) -> pa.Table:
        """What the latest submit set aside. A null `example` stands for a whole cell."""
        return self._results.failures


def open_run(uri: str | os.PathLike[str]) -> Run:
    """Open the run in a folder, or at an s3:// or gs:// URI. Reading it never executes code."""
    return Run(read_results(uri))

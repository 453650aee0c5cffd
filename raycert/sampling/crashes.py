"""A rewrite may end its worker, which then cannot say so. Its pool must be told beforehand."""


class Crashes:
    """For a worker that has no pool, and so no replacement. `cluster` has the other kind."""

    def has_crashed(self, trial: str) -> bool:
        """Whether an earlier worker was lost in this trial of a rewrite on an architecture."""
        return False

    def note(self, trial: str | None) -> None:
        """The trial that this worker is about to make, or None once it has come through."""

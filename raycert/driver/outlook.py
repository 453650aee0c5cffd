"""How many draws a cell still needs, under a scheme that stops early. Only progress shows this."""

import numpy as np

from raycert.maths.numerics import Bools, Floats, bisect
from raycert.schemes import Ints, Scheme


class Outlook:
    """From the share of examples that have gone on after each look.

    The examples that end first are the cheap ones, so their mean would be far too low.
    """

    def __init__(self, scheme: Scheme) -> None:
        self._sizes = np.array(scheme.stages)
        self._judged, self._went_on = np.zeros((2, len(self._sizes)))
        self._guess = _even_share(self._sizes, scheme.typical_draws)

    def add(self, looks: Ints, went_on: Ints) -> None:
        """The looks that were just judged, and those of them after which an example went on."""
        self._judged += np.bincount(looks, minlength=len(self._sizes))
        self._went_on += np.bincount(went_on, minlength=len(self._sizes))

    def draws(self, looks: Ints, waiting: int) -> float:
        """For examples that are sampled for these looks, and for so many that have not begun."""
        shares = (self._went_on + self._guess) / (self._judged + 1)  # the guess counts as one
        ahead = self._sizes.astype(float)
        for look in reversed(range(len(ahead) - 1)):
            ahead[look] += shares[look] * ahead[look + 1]
        return float(ahead[looks].sum() + waiting * ahead[0])


def _even_share(sizes: Ints, draws: int) -> float:
    """The share that, if it went on after every look, would make an example take so many draws."""

    def takes_more(share: Floats) -> Bools:
        return np.asarray((sizes * share ** np.arange(len(sizes))).sum() > draws)

    return float(bisect(takes_more, np.array(0.0), np.array(1.0))[0])

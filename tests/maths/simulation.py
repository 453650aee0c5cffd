"""Both sampling schemes, run on simulated votes by the rules that the driver follows."""

from dataclasses import dataclass

import numpy as np

from raycert.maths.stopping import Question, is_open, look_bounds, looks
from raycert.schemes import Adaptive, Fixed
from raycert.sweep.certify import Certify


@dataclass
class Outcome:
    draws: np.ndarray
    p_lower: np.ndarray
    p_upper: np.ndarray


def draw_votes(rng, shares, n):
    """Return (top, rival) by look and input. Each row of `shares` starts with the label's."""
    stages = np.diff(looks(n), prepend=0)
    counts = np.cumsum([rng.multinomial(size, shares) for size in stages], axis=0)
    return counts[..., 0], counts[..., 1:].max(axis=-1)


def run_adaptive(top, rival, *, n, alpha, bound, **asked):
    """Take each input's votes look by look until `is_open` says to stop."""
    size = top.shape[1]
    end = Outcome(np.zeros(size, dtype=int), np.zeros(size), np.ones(size))
    live = np.arange(size)
    for look, drawn in enumerate(looks(n)):
        votes = look, top[look, live], rival[look, live]
        p_lower, p_upper = look_bounds(*votes, n, alpha, bound)
        end.draws[live] = drawn
        end.p_lower[live] = p_lower = np.maximum(end.p_lower[live], p_lower)
        end.p_upper[live] = p_upper = np.minimum(end.p_upper[live], p_upper)
        live = live[is_open(*votes, p_lower, p_upper, n=n, alpha=alpha, bound=bound, **asked)]
    assert live.size == 0, "an input is still open after its last draw"
    return end


def largest_radius(certificate, measure, d, q, *, n, adaptive, width=None, **settings):
    scheme = (Adaptive if adaptive else Fixed)(measure, d, 100, n)
    return scheme.reach(Question(certificate, q, (), width), Certify(**settings))


def draws_needed(certificate, measure, d, q, eps, *, adaptive, width=None, **settings):
    scheme = (Adaptive if adaptive else Fixed)(measure, d, 100, 1)
    return scheme.draws_needed(Question(certificate, q, (), width), Certify(**settings), eps)

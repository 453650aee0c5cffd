"""Stored runs rest on rule 1. reference/stopping_rule_1.csv is what release 0.1.0 decided.

Its rows are those of `decisions()`, run on that release. Never regenerate it from later code.
"""

import csv
import itertools
import math
import zlib
from pathlib import Path

import numpy as np

from raycert.maths import stopping
from raycert.maths.measures import MEASURES

N, D, ALPHA = 100_000, 3072, 0.001
RADII = (0, 1e-4, 0.004, 0.02, 0.25, 0.5, 1)
NAMES = "gaussian", "uniform_l2", "uniform_linf", "uniform_l1", "laplace"
CERTIFICATES = "tv", "neyman_pearson", "kl", "renyi", "hockey_stick"
PER_MILLE = np.array([*range(300, 950, 13), *range(950, 1001, 5)])


def decisions(certificates=CERTIFICATES, **rule):
    """Yield, for each setting, how many of a grid of states are open, and a checksum of which."""
    drawn = np.array(stopping.looks(N))[:, None]
    top = drawn * PER_MILLE // 1000
    votes = np.arange(len(drawn))[:, None], top, (drawn - top) // 2
    for bound in ("one_class", "two_class"):
        state = *votes, *stopping.look_bounds(*votes, N, ALPHA, bound)
        for name, certificate, q in itertools.product(NAMES, certificates, (1, 2, math.inf)):
            if bound == "two_class" and q != 2:
                continue
            is_open = stopping.is_open(
                *state,
                n=N,
                alpha=ALPHA,
                bound=bound,
                measure=MEASURES[name].from_std(0.5, D),
                d=D,
                questions=[stopping.Question(certificate, q, RADII)],
                **rule,
            )
            checksum = zlib.crc32(np.packbits(is_open))
            yield [bound, name, certificate, str(q), str(is_open.sum()), str(checksum)]


def released():
    with (Path(__file__).parent / "reference" / "stopping_rule_1.csv").open() as file:
        return list(csv.reader(file))[1:]


def test_rule_1_decides_as_it_did_when_released():
    assert list(decisions(rule=1)) == released()


def test_rule_2_differs_only_where_a_theorem_is_tighter():
    before = released()
    changed = {tuple(row[1:4]) for row in decisions(("tv", "kl"), rule=2) if row not in before}
    tighter = ("uniform_l1", "tv"), ("laplace", "kl")
    assert changed == {(*theorem, q) for theorem in tighter for q in ("2", "inf")}

"""The tables in reference/ come from make_references.py, which uses mpmath at 50 digits."""

from fractions import Fraction

import pytest

from raycert.maths.public import certified_radius, total_variation
from tests.maths.make_references import recomputed
from tests.maths.oracles import reference_rows


def read(name):
    for row in reference_rows(name):
        yield row, {"scale": float(row["scale"]), "d": int(row["d"]), "q": float(row["q"])}


@pytest.mark.parametrize("table", ["radius", "cube_small_q"])
def test_radii_match_and_are_never_above(table):
    for row, setting in read(table):
        asked = {"p_lower": float(row["p_lower"]), "certificate": row["certificate"]}
        found = float(certified_radius(row["measure"], **setting, **asked))
        assert found == pytest.approx(float(row["radius"]), rel=1e-9, abs=0), row
        assert row["radius"] == "inf" or Fraction(found) <= Fraction(row["radius"]), row


def test_total_variations_match_and_are_never_below():
    for row, setting in read("tv"):
        found = float(total_variation(row["measure"], **setting, eps=float(row["eps"])))
        assert found == pytest.approx(float(row["tv"]), rel=1e-9, abs=0), row
        assert Fraction(found) >= Fraction(row["tv"]), row


@pytest.mark.parametrize("table", ["radius", "cube_small_q", "tv"])
def test_the_script_gives_the_stored_digits(table):
    for row, _ in list(read(table))[::47]:
        assert recomputed(row) == row

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raycert.errors import InputError
from raycert.maths.norms import norm_name, parse_norm


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("l1", ["L1", "l1.0", "l01"]),
        ("l2", ["L2", "l_2", " l2\t", "L-2", "l 2"]),
        ("l1.5", ["l1.50"]),
        ("l10", ["l10.0"]),
        ("linf", ["Linf", "l_inf", "L-Infinity", "l∞"]),
    ],
)
def test_spellings_share_one_name(name, spellings):
    assert {norm_name(parse_norm(text)) for text in [name, *spellings]} == {name}
    assert parse_norm(name) == float(name[1:])


@given(st.floats(min_value=1, max_value=math.inf))
def test_names_round_trip(q):
    assert parse_norm(norm_name(q)) == q


@pytest.mark.parametrize("text", ["", "l", "2", "l0", "l0.5", "lnan", "l1,5", "l1_0", "l2 l1"])
def test_other_text_is_refused(text):
    with pytest.raises(InputError, match=r"is not a norm.*l1"):
        parse_norm(text)

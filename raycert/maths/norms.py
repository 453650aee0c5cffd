"""The l_q norms in which an attack is measured. A norm is its exponent q, from 1 to `math.inf`."""

import math
import re

from raycert.errors import InputError

_NORM = re.compile(r"l[_ -]?(inf(?:inity)?|∞|[0-9]+(?:\.[0-9]+)?(?:e\+?[0-9]+)?)")


def parse_norm(text: str) -> float:
    """Return the q of a norm's name, such as `l2`, `L2`, `l_inf` or `l1.5`."""
    match = _NORM.fullmatch(text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a norm: write l1, l2, linf or l<q>, such as l1.5")
    q = float(match[1].replace("∞", "inf"))
    if q < 1:
        raise InputError(f"{text!r} is not a norm, because q is under 1: use l1 or above")
    return q


def norm_name(q: float) -> str:
    """Return the one name of a norm, which `parse_norm` reads back as exactly q."""
    return f"l{float(q)!r}".removesuffix(".0")


def norm_ratio(d: int, q: float, s: float) -> float:
    """Return k_s, the largest l_s length of a vector in d dimensions whose l_q length is 1."""
    return math.pow(d, max(0.0, 1 / s - 1 / q))

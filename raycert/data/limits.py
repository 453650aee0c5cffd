"""How large a dataset may be. Each limit is checked on a header, before any memory is spent."""

import math

from raycert.errors import InputError

MAX_EXAMPLES = 100_000_000
MAX_VALUES = 2**24  # in one input, of which a preflight holds several hundred
MAX_PIXELS = 178_956_970  # in an image that is yet to be resized or cropped, as in Pillow


def refuse_large_input(shape: tuple[int, ...], name: str, limit: int = MAX_VALUES) -> None:
    if math.prod(shape) > limit:
        raise InputError(
            f"{name} has shape {shape}, which passes the limit of {limit:,} values for one input: "
            "store it smaller or, for an image, make it smaller with 'resize' and 'crop'"
        )


def refuse_many_examples(size: int, where: str) -> None:
    if size > MAX_EXAMPLES:
        raise InputError(
            f"{where} has {size:,} examples, which passes the limit of {MAX_EXAMPLES:,}: store a "
            "random sample of them"
        )

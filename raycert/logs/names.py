"""What a log's file name says, such as `resnet_sigma_0.25.tsv` or `l1_resnet_laplace_0.25.tsv`."""

import re
from collections import Counter
from pathlib import PurePath
from typing import NamedTuple

from raycert.maths.measures import MEASURES
from raycert.maths.norms import norm_name, parse_norm
from raycert.store.manifest import CellRecord, LogRecord

SUFFIXES = (".tsv", ".csv", ".txt", ".log")

_NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]{1,2})?"
# `l1_` or `linf_`. A cell's id comes before it where two names would be the same.
_NORM = re.compile(rf"(?:[0-9a-f]{{16}}_)?(linf|l(?=[1-9]){_NUMBER})_")
_NOISE_WORDS = ["sigma", *(name for name in MEASURES if name != "gaussian")]
# `sigma_0.25` or `laplace-1`. The number must end there: `sigma_0_25` gives no level, and not 0.
_VALUE = rf"[-_= ]?({_NUMBER})(?![0-9a-z,]|[_.][0-9])"
_LEVEL = re.compile(rf"(?<![a-z])({'|'.join(_NOISE_WORDS)}){_VALUE}", re.IGNORECASE)
# `noise_0.25` or `noise_sd=0.25`, after the flag with which the field's scripts take sigma.
_LOOSE_LEVEL = re.compile(
    rf"(?<![a-z])((?:gaussian[-_ ]?)?noise(?:[-_ ]?st?d)?|gaussian){_VALUE}", re.IGNORECASE
)
_OTHER_NOISE = re.compile(r"laplac|uniform|split|label", re.IGNORECASE)


class Named(NamedTuple):
    model: str
    measure: str | None
    scale: float | None


def file_names(cells: list[CellRecord | LogRecord], norm: str) -> list[str]:
    """A safe name for each cell, distinct even on a volume that ignores case."""
    prefix = "" if norm == "l2" else f"{norm}_"  # the field's scripts assume l2
    names = [f"{prefix}{_stem(cell)}.tsv" for cell in cells]
    uses = Counter(name.lower() for name in names)
    return [
        f"{cell.cell_id}_{name}" if uses[name.lower()] > 1 else name
        for cell, name in zip(cells, names, strict=True)
    ]


def norm_in(name: str) -> str | None:
    """The norm with which a name begins. It may as well be the beginning of the model's name."""
    found = _NORM.match(name)
    return norm_name(parse_norm(found[1])) if found else None


def norm_of_column(column: str) -> str | None:
    """The norm that a name such as `radius_l1` mentions."""
    found = re.search(r"(?<![a-z])l_?(inf|[1-9][0-9]*)(?![a-z0-9])", column.lower())
    return norm_name(parse_norm(f"l{found[1]}")) if found else None


def read_name(name: str, norm: str, *, is_sigma_known: bool = False) -> Named:
    """The last noise level in the name is the log's: an earlier one is part of the model's name.

    `noise_0.25` may be the level in training, so it counts only where nothing else gives one.
    """
    file = PurePath(name)
    stem = file.stem if file.suffix.lower() in SUFFIXES else name
    if norm != "l2" and norm_in(stem) == norm:
        stem = _NORM.sub("", stem, count=1)
    measure, scale = None, None
    levels = list(_LEVEL.finditer(stem))
    if not (levels or is_sigma_known or _OTHER_NOISE.search(stem)):
        levels = list(_LOOSE_LEVEL.finditer(stem))
    if levels:
        level = levels[-1]
        stem = stem[: level.start()] + stem[level.end() :]
        if float(level[2]) > 0:
            word, scale = level[1].lower(), float(level[2])
            measure = word if word in MEASURES else "gaussian"
    return Named(stem.strip("-_. ") or "imported", measure, scale)


def _stem(cell: CellRecord | LogRecord) -> str:
    model = re.sub(r"[^A-Za-z0-9.-]+", "_", cell.model)[:100].strip("_.-") or "model"
    if cell.model_seed is not None:
        model += f"_seed_{cell.model_seed}"
    if cell.scale is None:
        return model
    noise_word = "sigma" if cell.measure == "gaussian" else cell.measure
    return f"{model}_{noise_word}_{cell.scale:g}"

"""The installed fonts that matplotlib should fall back on."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.font_manager import FontEntry, FontProperties

from raycert.report.wording import printable

_CJK_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "FULLWIDTH")
_BOXES = "Last Resort"  # matplotlib's font, which has a box for every character
MOST_SHOWN = 8


class Fonts(NamedTuple):
    families: list[str]  # for `font.family`
    missing: list[str]  # the characters that none of them has

    @property
    def complaint(self) -> str:
        if not self.missing:
            return ""
        wanted = dict.fromkeys(map(_font_for, self.missing))
        return (
            f"No installed font has {' '.join(self.missing[:MOST_SHOWN])}, so the figure shows "
            f"boxes there: install {' and '.join(wanted)}, or use --rename."
        )


def fonts_for(texts: Iterable[str]) -> Fonts:
    """The current families, and then as many others as these texts need."""
    families = list(matplotlib.rcParams["font.family"])
    missing = set(printable("".join(texts)))
    for family in families:
        missing -= _drawn_by(family, missing)
    for family in _installed() if missing else ():
        if drawn := _drawn_by(family, missing):
            families.append(family)
            missing -= drawn
        if not missing:
            break
    return Fonts(families, sorted(missing))


def _installed() -> list[str]:
    """Upright families, with those without serifs first."""
    manager = font_manager.fontManager
    # matplotlib lists fonts once and for all, so it misses one that was installed on our advice.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # as matplotlib skips a font that it cannot read
            manager.addfont(path)
    names = {font.name for font in manager.ttflist if _is_for_text(font)}
    return sorted(names, key=lambda name: ("Sans" not in name, "Mono" in name, name))


def _is_for_text(font: FontEntry) -> bool:
    is_regular = font.style == "normal" and font.weight in (400, "normal")
    return is_regular and not font.name.startswith(_BOXES)


def _drawn_by(family: str, characters: set[str]) -> set[str]:
    font = font_manager.get_font(font_manager.findfont(FontProperties(family=[family])))
    codes = font.get_charmap()
    return {character for character in characters if ord(character) in codes}


def _font_for(character: str) -> str:
    """Noto has a font for each script, and a letter's Unicode name begins with its script."""
    name = unicodedata.name(character, "")
    script = name.partition(" ")[0]
    if script.startswith(_CJK_SCRIPTS):
        return "Noto Sans CJK"
    is_of_a_script = unicodedata.category(character)[0] in "LM" or " DIGIT " in name
    return f"Noto Sans {script.title()}" if is_of_a_script else "Noto Emoji or Noto Sans Symbols"

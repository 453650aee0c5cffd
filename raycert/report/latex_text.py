"""Plain text as LaTeX that prints it."""

# ruff: noqa: RUF001  (Greek letters are meant)

import re
import unicodedata

from raycert.report.wording import printable

_SMALL_GREEK = "αβγδεζηθικλμνξπρστυφχψω"
_CAPITAL_GREEK = "ΓΔΘΛΞΠΣΦΨΩ"
_LIKE_LATIN = dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "oABEZHIKMNOPTYX", strict=True))  # these have no command


def _command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.capitalize() if letter.isupper() else name


# pdfLaTeX stops at these characters, unless they are written as mathematics.
_SYMBOLS = {letter: _command(letter) for letter in _SMALL_GREEK + _CAPITAL_GREEK} | {
    "ς": "varsigma",
    "±": "pm",
    "∞": "infty",
    "ℓ": "ell",
    "≤": "leq",
    "≥": "geq",
}
_SPECIAL = (
    {c: "\\" + c for c in "&%$#_{}"}
    | {c: "{" + c + "}" for c in "[]*"}  # after \\, these would be taken for its options
    | _LIKE_LATIN
    | {symbol: f"$\\{command}$" for symbol, command in _SYMBOLS.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_PIECE = re.compile(
    rf"ℓ(?P<norm>∞|{_NUMBER})"
    rf"|(?P<letter>[{_SMALL_GREEK}])=(?P<value>{_NUMBER})(?![0-9.]*e)"
    r"|(?P<hyphen>-(?=-))|."
)


def escaped(text: str) -> str:
    return _PIECE.sub(_escaped_piece, printable(text))


def _escaped_piece(piece: re.Match[str]) -> str:
    if piece["norm"]:
        return r"$\ell_{" + piece["norm"].replace("∞", r"\infty") + "}$"
    if piece["letter"]:
        return f"$\\{_SYMBOLS[piece['letter']]}={piece['value']}$"
    if piece["hyphen"]:
        return "-{}"  # LaTeX would join two into a dash
    return _SPECIAL.get(piece[0], piece[0])

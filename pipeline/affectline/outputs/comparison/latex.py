"""A comparison as a LaTeX table, which needs only the package booktabs."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from affectline.outputs.comparison.table import HEADER, IS_NUMERIC, comparison_table

_ESCAPES = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    # At the start of a row, `\\` would take these for its own arguments.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "±": r"$\pm$",
    "…": r"\dots{}",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
# A combining accent -> its command, for those that LaTeX's default font encoding has.
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def as_latex(comparison: Mapping[str, Any]) -> str:
    """Returns a `table` environment, with the notes under the table."""
    table = comparison_table(comparison)
    columns = "".join("r" if numeric else "l" for numeric in IS_NUMERIC)
    lines = [r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering\footnotesize\tabcolsep=3pt"]
    lines += [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", _row(HEADER)]
    for section in table.sections:
        title = rf"\multicolumn{{{len(HEADER)}}}{{@{{}}l}}{{\textit{{{_escape(section.title)}}}}} \\"
        lines += [r"\midrule", title, *map(_row, section.rows)]
    lines += [r"\bottomrule", r"\end{tabular}", r"\par\smallskip\raggedright"]
    lines += [rf"{_escape(note)}\par" for note in table.notes]
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _row(cells: Sequence[str]) -> str:
    escaped = [
        _escape(cell).replace("-", "$-$") if numeric else _escape(cell)
        for cell, numeric in zip(cells, IS_NUMERIC, strict=True)
    ]
    return " & ".join(escaped) + r" \\"


def _escape(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", text)))
    # Two of these in a row would be set as one dash or one quotation mark.
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)


def _character(character: str) -> str:
    """Returns the character as ASCII. One that pdfLaTeX would stop at is given by its code point."""
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"

"""Tables as LaTeX or Markdown. Every cell and caption is text, whatever it holds."""

import html
import re
import unicodedata
from collections.abc import Sequence

from ranwm.reporting.report import Table

COLUMN_LETTERS = 58  # that fit one column of a paper in a small font; a wider table takes both
PAGE_ROWS = 45
LATEX_HEAD = "% Written by ranwm. It needs no package, and uses the rules of booktabs if loaded."
LATEX_SPELLING = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`'!?"},  # which might join their neighbours
    **{sign: f"${sign}$" for sign in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"$^\S$",
    "¶": r"$^\P$",
    "×": r"$\times$",
    "÷": r"$\div$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "−": "$-$",
    **{
        letter: "$\\"
        + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        + "$"
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
}


def latex(tables: Sequence[Table]) -> str:
    floats = [
        _latex_float(table, table.rows[first : first + PAGE_ROWS], ", continued" * bool(first))
        for table in tables
        for first in range(0, len(table.rows), PAGE_ROWS)
    ]
    return "\n\n".join([LATEX_HEAD, *floats]) + "\n"


def _latex_float(table: Table, rows: list[list[str]], continued: str) -> str:
    def line(cells: Sequence[str]) -> str:
        return "    " + " & ".join(cells) + r" \\"

    headings = [name.split("\n") for name in table.header]
    letters = sum(
        2 + max(map(len, [*heading, *cells]))
        for heading, *cells in zip(headings, *rows, strict=True)
    )
    kind = "table" if letters <= COLUMN_LETTERS else "table*"
    columns = ("l" * table.named_columns).ljust(len(headings), "r")
    depth = max(map(len, headings))
    stacked = [[""] * (depth - len(heading)) + heading for heading in headings]
    return "\n".join(
        [
            rf"\begin{{{kind}}}[tp]",
            r"  \centering\footnotesize\setlength{\tabcolsep}{4pt}",
            *(rf"  \providecommand{{\{at}rule}}{{\hline}}" for at in ("top", "mid", "bottom")),
            rf"  \caption{{{_latex_text(table.title + continued)}.}}",
            rf"  \begin{{tabular}}{{{columns}}}",
            r"    \toprule",
            *(line([*map(_latex_text, words)]) for words in zip(*stacked, strict=True)),
            r"    \midrule",
            *(line([*map(_latex_text, row)]) for row in rows),
            r"    \bottomrule",
            r"  \end{tabular}",
            *(rf"  \par\smallskip {_latex_text(note)}" for note in table.notes),
            rf"\end{{{kind}}}",
        ]
    )


def _latex_text(text: str) -> str:
    text = re.sub(r"(?<![\w.-])-(?=\d)", "−", " ".join(text.split()))
    return "".join(LATEX_SPELLING.get(sign, sign) for sign in text).replace("--", "-{}-{}")


def markdown(tables: Sequence[Table]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    blocks = []
    for table in tables:
        sides = ["---" if i < table.named_columns else "--:" for i in range(len(table.header))]
        grid = [line(table.header), f"|{'|'.join(sides)}|", *map(line, table.rows)]
        blocks += [f"### {_markdown_text(table.title)}", "\n".join(grid)]
        blocks += map(_markdown_text, table.notes)
    return "\n\n".join(blocks) + "\n"


def _markdown_text(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", " ".join(text.split()))
    return html.escape(text, quote=False)

"""Models side by side, as text, Markdown, HTML and LaTeX. Users' names stay text in each."""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from fitline.render.text import wrapped
from fitline.tables.display import aligned, printable

Row = Sequence[str]

# In LaTeX's default font encoding, some of these would print as other signs. Brackets and the
# star would be read as arguments of the \\ before them.
_LATEX = {
    **{sign: "\\" + sign for sign in "&%#_{}$"},
    **{sign: "{" + sign + "}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "-": "-{}",
    "'": "'{}",
}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu omicron pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_LATEX |= {
    chr(ord("\N{GREEK SMALL LETTER ALPHA}") + place): f"$\\{name}$"
    for place, name in enumerate(_GREEK.split())
    if name != "omicron"
}
_LATEX_LETTERS = "ßæÆœŒøØłŁ°±²³µ£€"
_LATEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_NUMBER = re.compile(r"-?[\d.,]+(e[-+]\d+)?")


@dataclass(frozen=True, repr=False)
class ModelTable:
    """What `fitline.table` returns. Each row is a name and then one cell for each model."""

    header: Sequence[Row]
    estimates: Sequence[Row]
    facts: Sequence[Row]
    notes: Sequence[str]

    @property
    def _sections(self) -> list[Sequence[Row]]:
        return [section for section in (self.header, self.estimates, self.facts) if section]

    @property
    def _models(self) -> int:
        return len(self.header[0]) - 1

    def __repr__(self) -> str:
        rows = [list(map(printable, row)) for section in self._sections for row in section]
        lines = aligned(rows, [False] + [True] * self._models).split("\n")
        rule, ruled = "-" * max(map(len, lines)), []
        for section in self._sections:
            ruled += [*lines[: len(section)], rule]
            lines = lines[len(section) :]
        return "\n".join((*ruled, *map(wrapped, self.notes)))

    def to_markdown(self) -> str:
        """A pipe table, as GitHub and Pandoc read them."""
        header = [" ".join(cells).strip() for cells in zip(*self.header, strict=True)]
        rows = header, *self.estimates, *self.facts
        lines = [f"| {' | '.join(map(_markdown, row))} |" for row in rows]
        lines.insert(1, "|:--|" + "--:|" * self._models)
        return "\n".join((*lines, "", _markdown(" ".join(self.notes)))) + "\n"

    def to_html(self) -> str:
        """One table element, which needs no style sheet."""
        lines = ['<table class="tex2jax_ignore mathjax_ignore" style="border-collapse:collapse">']
        for section in self._sections:
            group, tag = ("thead", "th") if section is self.header else ("tbody", "td")
            lines.append(f'<{group} style="border-bottom:1px solid">')
            for row in section:
                cells = (
                    f'<{tag} style="text-align:{"right" if place else "left"};padding:0 0.6em">'
                    f"{_html(cell)}</{tag}>"
                    for place, cell in enumerate(row)
                )
                lines.append(f"<tr>{''.join(cells)}</tr>")
            lines.append(f"</{group}>")
        notes = "<br>".join(map(_html, self.notes))
        foot = f'<td colspan="{1 + self._models}" style="text-align:left">{notes}</td>'
        return "\n".join((*lines, f"<tfoot><tr>{foot}</tr></tfoot>", "</table>")) + "\n"

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_latex(self) -> str:
        """A tabular and a paragraph of notes, which need no package.

        A character that pdfLaTeX has no glyph for is written as its code, such as [U+4E2D].
        """
        lines = [rf"\begin{{tabular}}{{l{'r' * self._models}}}", r"\hline"]
        for section in self._sections:
            lines += [" & ".join(map(_latex_cell, row)) + r" \\" for row in section]
            lines.append(r"\hline")
        notes = rf"\par\smallskip\noindent{{\footnotesize {_latex(' '.join(self.notes))}\par}}"
        return "\n".join((*lines, r"\end{tabular}", notes)) + "\n"


def _html(text: str) -> str:
    return html.escape(printable(text))


def _markdown(text: str) -> str:
    # The colon, the at sign and the dot of www. would make links of their own accord.
    return re.sub(r"[\\`*_{}\[\]<>|&~$^#!@:]|(?<=www)\.", r"\\\g<0>", printable(text))


def _latex_cell(text: str) -> str:
    return text.replace("-", "$-$") if _NUMBER.fullmatch(text) else _latex(text)


def _latex(text: str) -> str:
    return "".join(map(_latex_character, unicodedata.normalize("NFC", printable(text))))


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii() or character in _LATEX_LETTERS:
        return character
    parts = unicodedata.normalize("NFD", character)
    if character < "\u0180" and parts[0].isascii() and parts[1] in _LATEX_ACCENTS:
        return character
    return f"{{[}}U+{ord(character):04X}{{]}}"

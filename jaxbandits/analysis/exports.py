"""Tables as CSV, Markdown and LaTeX, and names for files. Users' names stay text in all of them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from jaxbandits.analysis.formats import Listing

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
}


def one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def file_stem(number: int, title: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    return "-".join([f"{number:02}", *re.findall("[a-z0-9]+", plain)])[:60].rstrip("-")


def as_csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run text that looks like a formula, unless an apostrophe comes first."""
    guarded = {
        name: table[name].str.replace(r"^(\s*[=+\-@])", r"'\1", regex=True)
        for name in table.select_dtypes(exclude=["number", "bool"])
        if len(table)
    }
    return table.assign(**guarded).to_csv(index=False, lineterminator="\n")


def _rows(listing: Listing, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [listing.table.columns, *listing.table.itertuples(index=False)]
    return [[escape(one_line(text)) for text in row] for row in rows]


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", one_line(text))


def as_markdown(listings: Iterable[Listing]) -> str:
    blocks = []
    for listing in listings:
        header, *rows = _rows(listing, markdown_text)
        rule = ["---" if label else "--:" for label in listing.labels]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        blocks += [f"## {markdown_text(listing.title)}", table, markdown_text(listing.caption)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(char, char) for char in one_line(text)))


def as_latex(listings: Iterable[Listing]) -> str:
    def lines(rows: Sequence[Sequence[str]]) -> list[str]:
        return [" & ".join(row) + r" \\" for row in rows]

    text = [r"% Needs \usepackage{booktabs} and \usepackage[T1]{fontenc}."]
    for listing in listings:
        header, *rows = _rows(listing, _latex_text)
        columns = "".join("l" if label else "r" for label in listing.labels)
        caption = _latex_text(f"{listing.title}. {listing.caption}".strip())
        text += ["", r"\begin{table}[ht]", r"\centering\small", rf"\caption{{{caption}}}"]
        text += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *lines([header]), r"\midrule"]
        text += [*lines(rows), r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(text) + "\n"

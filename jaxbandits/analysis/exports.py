"""Tables as CSV and Markdown, and names for files. Users' names stay text in all of them."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from jaxbandits.analysis.formats import Listing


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


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", one_line(text))


def as_markdown(listings: Iterable[Listing]) -> str:
    blocks = []
    for listing in listings:
        cells = [listing.table.columns, *listing.table.itertuples(index=False)]
        header, *rows = ([markdown_text(text) for text in row] for row in cells)
        rule = ["---" if label else "--:" for label in listing.labels]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        blocks += [f"## {markdown_text(listing.title)}", table, markdown_text(listing.caption)]
    return "\n\n".join(filter(None, blocks)) + "\n"

"""What all figures share: one look for each policy, and users' labels drawn as plain text."""

import base64
import io
import itertools
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from jaxbandits.analysis.results import Results

# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes tell the rounds apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":", "-.")
GREY = "#777777"

STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "svg.hashsalt": "jaxbandits",
}


class Picture(NamedTuple):
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Panel:
    """The tables of one group of instances under one problem."""

    summary: pd.DataFrame
    curves: pd.DataFrame
    leaderboard: pd.DataFrame
    bounds: pd.DataFrame
    baseline: str | None
    looks: dict[str, dict[str, str]]
    results: Results


def policy_looks(variants: Sequence[str], baseline: str | None) -> dict[str, dict[str, str]]:
    supply = itertools.cycle(itertools.product(_DASHES, _COLOURS))
    pairs = {name: ("-", GREY) if name == baseline else next(supply) for name in variants}
    return {name: {"linestyle": dash, "color": colour} for name, (dash, colour) in pairs.items()}


def new_figure(height: float = 4.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9, height), layout="constrained")
    return figure, figure.subplots()


def short(label: str) -> str:
    printable = "".join(char if char.isprintable() else " " for char in label)
    return textwrap.fill(printable, 36, max_lines=2, placeholder="...")


def add_legend(axes: Any, lines: Sequence[Any], labels: Sequence[str]) -> None:
    legend = axes.legend(lines, ["-"] * len(lines), loc="upper left", bbox_to_anchor=(1.01, 1))
    # Set afterwards, because Matplotlib drops labels that begin with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(short(label))


def data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()

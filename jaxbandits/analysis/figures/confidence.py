"""Figures for fixed-confidence tests."""

from collections.abc import Iterator

import numpy as np
from matplotlib import ticker

from jaxbandits.analysis.figures.common import drawn_variants, of_panel, ranking
from jaxbandits.analysis.figures.style import Panel, Picture, add_legend, new_figure, short

_MOST_ARMS = 30


def confidence_figures(panel: Panel) -> Iterator[Picture]:
    yield ranking(panel, "stopping_time", floor=True)
    weights = panel.bounds["weights"].iloc[0] if len(panel.bounds) == 1 else None
    if weights is not None:
        yield _shares(panel, weights)


def _shares(panel: Panel, weights: np.ndarray) -> Picture:
    variants, shares = drawn_variants(panel), panel.pulls
    figure, axes = new_figure(max(3.0, 0.25 * len(variants)))
    shown = np.sort(np.argsort(-weights, kind="stable")[:_MOST_ARMS])
    arms, width = np.arange(len(shown)), 0.8 / len(variants)
    marks = [axes.hlines(weights[shown], arms - 0.45, arms + 0.45, color="black", zorder=3)]
    for place, variant in enumerate(variants):
        look = panel.looks[variant]
        hatch = None if look["linestyle"] == "-" else "//"
        left = arms - 0.4 + place * width
        marks.append(
            axes.bar(
                left,
                shares[variant].share[shown],
                width,
                align="edge",
                color=look["color"],
                hatch=hatch,
            )
        )
    add_legend(axes, marks, ["oracle weight", *variants])
    axes.set_xticks(
        arms,
        [short(panel.arm_name(arm).removeprefix("arm ")) for arm in shown.tolist()],
        rotation=90 * (len(shown) > 12),
    )
    axes.set(xlabel="arm", ylabel="share of pulls")
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    doubt = "" if all(panel.bounds.get("certified", ())) else ", which are not certified"
    caption = f"The pulls really made, beside the oracle weights{doubt}." + of_panel(panel)
    if len(shown) < len(weights):
        caption += (
            f" It has the {len(shown)} of {len(weights):,} arms with the most weight; "
            "Results.pulls has them all."
        )
    return Picture(figure, caption)

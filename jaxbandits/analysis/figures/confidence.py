"""Figures for fixed-confidence tests."""

from collections.abc import Iterator

import numpy as np
from matplotlib import ticker

from jaxbandits.analysis.figures.common import drawn_variants, ranking_with_floor
from jaxbandits.analysis.figures.style import Panel, Picture, add_legend, new_figure, short

_MOST_ARMS = 30


def confidence_figures(panel: Panel) -> Iterator[Picture]:
    yield ranking_with_floor(panel, "stopping_time")
    weights = panel.bounds["weights"].iloc[0] if len(panel.bounds) == 1 else None
    if weights is not None and len(weights) <= _MOST_ARMS:
        yield _shares(panel, weights)


def _shares(panel: Panel, weights: np.ndarray) -> Picture:
    variants, shares = drawn_variants(panel), panel.pulls
    figure, axes = new_figure(max(3.0, 0.25 * len(variants)))
    arms, width = np.arange(len(weights)), 0.8 / len(variants)
    marks = [axes.hlines(weights, arms - 0.45, arms + 0.45, color="black", zorder=3)]
    for place, variant in enumerate(variants):
        look = panel.looks[variant]
        hatch = None if look["linestyle"] == "-" else "//"
        left = arms - 0.4 + place * width
        marks.append(
            axes.bar(
                left, shares[variant].share, width, align="edge", color=look["color"], hatch=hatch
            )
        )
    add_legend(axes, marks, ["oracle weight", *variants])
    axes.set_xticks(
        arms, [short(panel.arm_name(arm).removeprefix("arm ")) for arm in arms.tolist()]
    )
    axes.set(xlabel="arm", ylabel="share of pulls")
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return Picture(figure, "The pulls really made, beside the oracle weights.")

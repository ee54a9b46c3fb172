"""Figures for fixed-confidence tests."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib import ticker

from jaxbandits.analysis.figures.common import drawn_variants, ranking
from jaxbandits.analysis.figures.style import Panel, Picture, add_legend, new_figure, short

_MOST_ARMS = 30


def confidence_figures(panel: Panel) -> Iterator[Picture]:
    delta = panel.problem["delta"]
    figure = ranking(panel, "stopping_time")
    caption = f"Mean stopping time, with 95% intervals, at delta = {delta:g}."
    times = panel.bounds["characteristic_time"]
    if len(times) and np.isfinite(times).all() and delta < 0.5:
        floor = times.mean() * (1 - 2 * delta) * (math.log1p(-delta) - math.log(delta))
        figure.axes[0].axvline(floor, color="black", linestyle="--", linewidth=1)
        caption += f" The dashed line is the lower bound, T* kl(delta, 1 - delta) = {floor:,.0f}."
    figure.axes[0].set_xlim(left=0)
    if (panel.leaderboard["capped"] > 0).any():
        caption += " Where runs were cut off at max_pulls, the true mean lies further right."
    yield Picture(figure, caption)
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

"""Figures that serve more than one setting."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxbandits.analysis.figures.style import Panel, new_figure, short
from jaxbandits.analysis.formats import spoken
from jaxbandits.analysis.intervals import t_margin

# More than this many cannot be told apart. The tables have them all.
MOST_POLICIES = 20


def drawn_variants(panel: Panel) -> list[str]:
    return list(panel.leaderboard["variant"].head(MOST_POLICIES))


def axis_label(panel: Panel, metric: str) -> str:
    return spoken(metric) + " (noise units)" * bool((panel.summary["unit"] != 1).any())


def ranking(panel: Panel, metric: str) -> Figure:
    """Each policy's mean and interval, the best on top."""
    rows = panel.leaderboard.head(MOST_POLICIES)
    figure, axes = new_figure(1.0 + 0.32 * len(rows))
    colours = [panel.looks[variant]["color"] for variant in rows["variant"]]
    places = np.arange(len(rows))
    axes.hlines(places, rows["low"], rows["high"], colors=colours, linewidth=2)
    axes.scatter(rows["mean"], places, c=colours, zorder=3)
    axes.set_yticks(places, list(map(short, rows["variant"])))
    axes.set(xlabel=axis_label(panel, metric), ylim=(len(rows) - 0.4, -0.6))
    return figure


def draw_curves(axes: Any, panel: Panel, metric: str) -> tuple[list[Any], list[str]]:
    """Each policy's mean over time with its interval, and the lines and labels for a legend."""
    lines, variants = [], drawn_variants(panel)
    by_variant = panel.curves.groupby("variant")
    for variant in variants:
        own = by_variant.get_group(variant)
        columns = [f"{metric}_{name}" for name in ("mean", "low", "high")]
        by_time = own[columns].div(own["unit"], axis=0).groupby(own["time"])
        means = by_time.mean()
        mean, low, high = (means[column] for column in columns)
        if (count := own["instance"].nunique()) > 1:
            margin = t_margin(count) * by_time[columns[0]].sem()
            low, high = mean - margin, mean + margin
        look = panel.looks[variant]
        lines += axes.plot(mean.index, mean, marker="o" if len(mean) == 1 else None, **look)
        axes.fill_between(mean.index, low, high, color=look["color"], alpha=0.15, linewidth=0)
    axes.set_ylabel(axis_label(panel, metric))
    return lines, variants

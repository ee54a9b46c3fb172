"""Figures for cost-aware experiments, after Qin and Russo's Figures 1 and 2."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import ticker

from jaxbandits.analysis.figures.common import drawn_variants, ranking_with_floor
from jaxbandits.analysis.figures.style import (
    Panel,
    Picture,
    add_legend,
    draw_point,
    new_figure,
)

_MOST_RIVALS = 6


def cost_figures(panel: Panel) -> Iterator[Picture]:
    yield ranking_with_floor(panel, "total_cost")
    scale = math.log(panel.problem["population"])
    finished = set(panel.summary.loc[panel.summary["stopped_mean"] == 1, "variant"])
    variants = [name for name in drawn_variants(panel) if name in finished]
    if panel.sketch and scale > 0 and variants:
        yield _proportions(panel, panel.sketch, variants)
        yield _frontier(panel, panel.sketch, variants, scale)


def _proportions(panel: Panel, curve: dict[str, Any], variants: list[str]) -> Picture:
    weights, best = np.array(curve["weights"]), curve["best_arm"]
    rivals = [arm for arm in np.argsort(-weights[0]) if arm != best][:_MOST_RIVALS]
    pulls = panel.pulls
    top_two = [name for name in variants if "ttts" in (panel.policy(name)["built_in"] or "")]
    figure, axes = new_figure(max(4.0, 0.25 * (len(rivals) + len(top_two))))
    lines, points = [], {}
    for number, arm in enumerate(rivals):
        dashes = (6, 2, *(1, 2) * (number - 1)) if number else ()
        lines += axes.plot(
            curve["beta"], weights[:, arm], color="#444444", dashes=dashes, linewidth=1
        )
        for name in top_two:
            across, up = (
                pulls[name].share[k] + pulls[name].margin[k] * np.array([0, -1, 1])
                for k in (best, arm)
            )
            points[name] = draw_point(axes, across, up, panel.looks[name])
    add_legend(axes, [*lines, *points.values()], [*map(panel.arm_name, rivals), *points])
    axes.set(xlim=(0, 1), yscale="log", xlabel="exploitation rate β", ylabel="share of pulls")
    axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    return Picture(
        figure,
        "The rivals' limiting proportions against the best arm's. Points are the top-two Thompson "
        "policies' simulated shares, with 95% intervals that are mostly smaller than the points.",
    )


def _frontier(panel: Panel, curve: dict[str, Any], variants: list[str], scale: float) -> Picture:
    figure, axes = new_figure(max(4.0, 0.25 * len(variants)))
    length, regret = np.array(curve["length"]), np.array(curve["regret"])
    efficient = np.arange(len(length)) >= length.argmin()
    marks = axes.plot(length[efficient], regret[efficient], color="black", linewidth=1.2)
    dominated = slice(length.argmin() + 1)
    marks += axes.plot(length[dominated], regret[dominated], ":", color="black", linewidth=1)
    rows = panel.summary.set_index("variant").loc[variants]
    for name, row in rows.iterrows():
        across, up = (
            [row[f"{metric}_{part}"] / scale for part in ("mean", "low", "high")]
            for metric in ("stopping_time", "regret")
        )
        marks.append(draw_point(axes, across, up, panel.looks[name]))
    add_legend(axes, marks, ["frontier as T grows", "β too low to be of use", *variants])
    top = max(2 * regret[efficient].max(), 1.5 * rows["regret_mean"].median() / scale)
    axes.set(xscale="log", ylim=(0, 1.1 * top), xlabel="length / log T", ylabel="regret / log T")
    longest = max(30 * length.min(), 1.2 * rows["stopping_time_mean"].max() / scale)
    axes.set_xlim(0.8 * length.min(), longest)
    return Picture(
        figure,
        "Regret against the experiment's length. Points are the policies that stopped in every "
        "run, with 95% intervals, and lie beyond the limit by the threshold's excess over log T."
        + " Some are above the top of the axis."
        * bool(rows["regret_mean"].max() > 1.1 * top * scale),
    )

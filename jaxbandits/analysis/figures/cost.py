"""Figures for cost-aware experiments, after Qin and Russo's Figures 1 and 2."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import ticker

from jaxbandits.analysis.figures.captions import out_of_view, with_intervals
from jaxbandits.analysis.figures.common import drawn_variants, of_panel, ranking, unsketched
from jaxbandits.analysis.figures.style import (
    Omission,
    Panel,
    Picture,
    add_legend,
    draw_point,
    new_figure,
)

_MOST_RIVALS = 6


def cost_figures(panel: Panel) -> Iterator[Picture | Omission]:
    yield ranking(panel, "total_cost", floor=True)
    if np.isfinite(panel.bounds["beta"].astype(float)).any():
        yield from unsketched(panel, "The frontier and the limiting proportions")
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
    caption = "The rivals' limiting proportions against the best arm's."
    if len(rivals) < weights.shape[1] - 1:
        caption += f" It has the {len(rivals)} of {weights.shape[1] - 1} rivals that get the most."
    if points:
        margins = [pulls[name].margin for name in top_two]
        caption += with_intervals(
            " Points are top-two Thompson sampling's simulated shares", margins
        )
    return Picture(figure, caption + of_panel(panel) * bool(points))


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
    labels = ["frontier as T grows", "β too low to be of use", *variants]
    add_legend(axes, marks, labels)
    top = max(2 * regret[efficient].max(), 1.5 * rows["regret_mean"].median() / scale)
    axes.set(xscale="log", ylim=(0, 1.1 * top), xlabel="length / log T", ylabel="regret / log T")
    longest = max(30 * length.min(), 1.2 * rows["stopping_time_mean"].max() / scale)
    axes.set_xlim(0.8 * length.min(), longest)
    caption = "Regret against the experiment's length. The line is the limit as T grows."
    caption += with_intervals(
        " Points are the policies that stopped in every run", rows["regret_low"]
    )
    if others := [name for name in drawn_variants(panel) if name not in variants]:
        caption += f" That leaves out {', '.join(others)}."
    return Picture(figure, caption + out_of_view(axes, marks[2:], variants) + of_panel(panel))

"""Figures that serve more than one setting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from jaxbandits.analysis.figures.style import (
    Looks,
    Panel,
    Picture,
    add_legend,
    draw_point,
    marker,
    new_figure,
    short,
)
from jaxbandits.analysis.floors import NAMES
from jaxbandits.analysis.formats import cell, panel_title, spoken
from jaxbandits.analysis.intervals import mean_interval, skew_of
from jaxbandits.analysis.results import Results
from jaxbandits.analysis.summaries import can_be_negative

# More than this many cannot be told apart. The tables have them all.
MOST_POLICIES = 20
_WIDEST_LINEAR = 20
_NARROW_TICKS, _WIDE_TICKS = (1, 1.05, 1.1, 1.2, 1.5, 2, 3), (1, 1.5, 2, 3, 5, 10, 20, 50, 100)
_LEAST_PROFILED, _MOST_PROFILES = 5, 3


def drawn_variants(panel: Panel) -> list[str]:
    return list(panel.leaderboard["variant"].head(MOST_POLICIES))


def axis_label(panel: Panel, metric: str) -> str:
    return spoken(metric) + " (noise units)" * bool((panel.summary["unit"] != 1).any())


def ranking(panel: Panel, metric: str, *, logarithmic: bool = False) -> Figure:
    """Each policy's mean and interval, the best on top, and the lower bound if there is one."""
    rows = panel.leaderboard.head(MOST_POLICIES)
    figure, axes = new_figure(1.0 + 0.32 * len(rows))
    axes.set_xscale("log" if logarithmic else "linear")
    for place, row in enumerate(rows.itertuples()):
        look = panel.looks[row.variant]
        if np.isinf(row.high):
            axes.plot(row.mean, place, ">", color=look["color"], fillstyle="none")
        elif logarithmic and row.mean <= 0:
            axes.plot(row.high, place, "<", color=look["color"], fillstyle="none")
        else:
            low = max(row.low, row.mean / 100) if logarithmic else row.low
            draw_point(axes, (row.mean, low, row.high), (place,) * 3, look)
    axes.set_yticks(range(len(rows)), list(map(short, rows["variant"])))
    axes.set(xlabel=axis_label(panel, metric), ylim=(len(rows) - 0.4, -0.6))
    return figure


def ranking_with_floor(panel: Panel, metric: str) -> Picture:
    rows = panel.leaderboard.head(MOST_POLICIES)
    wide = rows["mean"].max() > _WIDEST_LINEAR * rows["mean"].min() > 0
    figure = ranking(panel, metric, logarithmic=wide)
    caption = f"Mean {spoken(metric)}, with 95% intervals."
    if (floor := rows["floor"].iloc[0]) > 0:
        figure.axes[0].axvline(floor, color="#444444", linestyle="--", linewidth=1)
        caption += (
            f" The dashed line, at {cell(floor)}, is {NAMES[panel.results.manifest['setting']]}."
        )
    if not wide:
        figure.axes[0].set_xlim(left=0)
    if np.isinf(rows["high"]).any():
        caption += " Open triangles had runs cut off at max_pulls: their means lie further right."
    return Picture(figure, caption)


def sweeps(results: Results, key: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """The leaderboard's rows along a swept key: a title and rows for each group and other key."""
    if key not in results.manifest["problem_keys"]:
        return
    others = [name for name in results.manifest["problem_keys"] if name != key]
    values = results.summary[["problem", key, *others]].drop_duplicates("problem")
    board = results.leaderboard.merge(values)
    for (group, *rest), rows in board.groupby(["group", *others], sort=False):
        if rows[key].nunique() > 1:
            named = ", ".join(f"{name}={value}" for name, value in zip(others, rest, strict=True))
            yield panel_title(group, named), rows.sort_values(key, kind="stable")


def draw_sweep(
    axes: Any, board: pd.DataFrame, key: str, looks: Looks, *, limits: bool = True
) -> tuple[list[Any], list[str]]:
    """Each policy's mean along a key. With `limits`, a mean of zero is drawn as its upper limit."""
    last = board[board[key] == board[key].max()]
    marks, variants = [], list(last["variant"].head(MOST_POLICIES))[::-1]
    for variant in variants:
        own, look = board[board["variant"] == variant], looks[variant]
        unseen = own[(own["mean"] == 0) & limits]
        own = own.drop(unseen.index)
        marks += axes.plot(own[key], own["mean"], marker=marker(look), markersize=4, **look)
        low = (
            np.maximum(own["low"], own["mean"] / 100) if axes.get_yscale() == "log" else own["low"]
        )
        axes.vlines(own[key], low, own["high"], color=look["color"], linewidth=1)
        axes.plot(unseen[key], unseen["high"], "v", color=look["color"], fillstyle="none")
    return marks, variants


def profiles(results: Results, looks: Looks) -> Iterator[Picture]:
    """One for each of the first problems, where there are instances enough."""
    if results.summary["instance"].nunique() < _LEAST_PROFILED or len(looks) < 2:
        return
    problems = results.profile.groupby("problem", sort=False)
    for problem in results.summary["problem"].unique()[-_MOST_PROFILES:]:
        if problem not in problems.groups:
            continue
        steps = problems.get_group(problem)
        reach = float(np.clip(1.1 * steps["factor"].quantile(0.9), 1.1, 100))
        middle = steps[steps["factor"] <= reach**0.5].groupby("variant")["share"].max()
        variants = list(
            middle.reindex(steps["variant"].unique()).fillna(0).nlargest(MOST_POLICIES).index
        )
        figure, axes = new_figure(max(4.0, 0.25 * len(variants)))
        lines = []
        for variant in variants:
            own = steps[steps["variant"] == variant]
            shares = [0, *own["share"], own["share"].iloc[-1]]
            lines += axes.step(
                [1, *own["factor"], max(reach, own["factor"].iloc[-1])],
                shares,
                where="post",
                scalex=False,
                **looks[variant],
            )
        metric = spoken(results.manifest["headline"])
        axes.set(xlim=(1, reach), xscale="log", ylim=(0, 1.02), ylabel="instances")
        axes.set_xlabel(f"{metric} as a multiple of the best policy's")
        ticks = [tick for tick in (_WIDE_TICKS if reach > 3 else _NARROW_TICKS) if tick <= reach]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        add_legend(axes, lines, variants)
        yield Picture(
            figure,
            "The performance profile: the share of instances on which a policy is within each "
            "factor of the best. Higher is better.",
            panel_title("All instances", problem),
        )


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
            each = (own[columns[0]] / own["unit"]).groupby([own["time"], own["instance"]]).mean()
            deviations = each.unstack().sub(mean, axis=0).to_numpy()
            skew = skew_of(deviations / np.abs(deviations).max(initial=1e-300))
            signed = can_be_negative(own, metric, panel.results.manifest) | (own[columns[1]] < 0)
            se = by_time[columns[0]].sem()
            low, high = mean_interval(mean, se, count, skew, signed.any() | (mean < 0))
        look = panel.looks[variant]
        lines += axes.plot(mean.index, mean, marker="o" if len(mean) == 1 else None, **look)
        axes.fill_between(mean.index, low, high, color=look["color"], alpha=0.15, linewidth=0)
    axes.set_ylabel(axis_label(panel, metric))
    return lines, variants

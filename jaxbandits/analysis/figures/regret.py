"""Figures for regret minimisation."""

from collections.abc import Iterator

import numpy as np

from jaxbandits.analysis.figures.captions import out_of_view, with_intervals
from jaxbandits.analysis.figures.common import draw_curves, drawn_variants, of_panel, ranking
from jaxbandits.analysis.figures.style import Panel, Picture, add_legend, new_figure

# The axis stops at this multiple of the median policy, so that linear regret flattens nothing.
_HEADROOM = 3.0


def regret_figures(panel: Panel) -> Iterator[Picture]:
    figure, axes = new_figure(max(4.2, 0.25 * len(drawn_variants(panel))))
    lines, labels = draw_curves(axes, panel, "regret")
    rows, floors = panel.leaderboard.head(len(labels)), panel.bounds["lai_robbins"]
    caption = with_intervals("Mean regret over time", rows["low"]) + of_panel(panel)
    if len(floors) and np.isfinite(floors).all():
        times = np.unique(panel.curves["time"])
        lines += axes.plot(
            times,
            floors.mean() * np.log(times),
            color="black",
            dashes=(8, 2, 1, 2, 1, 2),
            linewidth=1,
        )
        labels.append("asymptotic floor")
        caption += (
            f" The floor is {floors.mean():.4g} log t (Lai and Robbins; Burnetas and Katehakis). "
            "It bounds the slope in the long run, so a policy may lie below it at this horizon, "
            "far below if arms nearly tie."
        )
    tops = np.fmax(rows["mean"], rows["high"])
    top = 1.05 * min(tops.max(), _HEADROOM * tops.median() or np.inf) or 1
    axes.set(xscale="log", xlabel="pulls", ylim=(0, top))
    caption += out_of_view(axes, lines, labels)
    if clipped := rows.loc[(rows["mean"] <= top) & (top < rows["high"]), "variant"].tolist():
        caption += f" The band runs off the top for {', '.join(clipped)}."
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    add_legend(axes, lines, labels)
    yield Picture(figure, caption)
    yield ranking(panel, "regret")

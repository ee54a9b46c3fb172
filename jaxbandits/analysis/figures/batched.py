"""Figures for batched experiments."""

from collections.abc import Iterator

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from jaxbandits.analysis.figures.common import draw_curves, drawn_variants, ranking
from jaxbandits.analysis.figures.style import GREY, Panel, Picture, add_legend, new_figure

_WIDEST_RATIO = 4.0


def batched_figures(panel: Panel) -> Iterator[Picture]:
    variants = drawn_variants(panel)
    if panel.leaderboard["wins"].notna().any():
        yield Picture(
            _against_uniform(panel, [name for name in variants if name != panel.baseline]),
            "Each policy's simple regret as a multiple of uniform's, instance by instance, from "
            "its best instance to its worst. It wins where its line is below 1. Ratios beyond "
            "1/4 and 4 are drawn at the edge; instances where uniform has no regret are left out.",
        )
    else:
        yield Picture(ranking(panel, "simple_regret"), "Mean simple regret, with 95% intervals.")
    figure, axes = new_figure(max(3.4, 0.25 * len(variants)))
    add_legend(axes, *draw_curves(axes, panel, "cumulative_regret"))
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    yield Picture(figure, "Regret during the experiment, summed over units, with 95% intervals.")


def _against_uniform(panel: Panel, variants: list[str]) -> Figure:
    regret = panel.summary.pivot(index="instance", columns="variant", values="simple_regret_mean")
    regret = regret[regret[panel.baseline] > 0]
    figure, axes = new_figure(max(4.0, 0.25 * len(variants)))
    lines = []
    for variant in variants:
        ratios = np.sort((regret[variant] / regret[panel.baseline]).dropna())
        ratios = np.clip(ratios, 1 / _WIDEST_RATIO, _WIDEST_RATIO)
        edges = np.linspace(0, 100, len(ratios) + 1)
        lines += axes.step(edges, [ratios[0], *ratios], **panel.looks[variant])
    lines.append(axes.axhline(1, color=GREY, linewidth=1))
    add_legend(axes, lines, [*variants, str(panel.baseline)])
    axes.set(
        yscale="log", xlim=(0, 100), xlabel="instances (%)", ylabel="simple regret / uniform's"
    )
    axes.set_yticks([0.25, 0.5, 1, 2, 4], ["1/4", "1/2", "1", "2", "4"])
    axes.minorticks_off()
    return figure

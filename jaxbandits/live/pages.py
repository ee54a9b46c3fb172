"""One-page readouts of a plan and of a rehearsal."""

import base64
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from jaxbandits.analysis.figures.style import COLOURS, GREY, STYLE, add_legend, new_figure, rendered
from jaxbandits.analysis.pages import page_template
from jaxbandits.errors import InputError
from jaxbandits.live.display import plan_tables, rehearsal_tables
from jaxbandits.store.files import write_text

if TYPE_CHECKING:
    from jaxbandits.live.rehearsal import Rehearsal
    from jaxbandits.live.result import Plan


def write_readout(plan: "Plan", path: str | os.PathLike[str]) -> None:
    # The name is all that keeps a slip of the hand from replacing the data or the design.
    if Path(path).suffix.lower() not in (".html", ".htm") or Path(path).is_dir():
        raise InputError(f"{path}: the readout is a web page; name a file that ends in .html")
    compared = plan.arms.drop(index=plan.control).dropna(subset="lift")
    shown = compared["probability_best"].nlargest(len(COLOURS)).index
    caption = (
        f"Each arm's lift over {plan.control} as it stood after each epoch, with "
        f"{100 * plan.confidence:g}% intervals that hold for all arms and all epochs together."
    )
    caption += f" Only the {len(shown)} leading arms are drawn." * (len(shown) < len(compared))
    with mpl.rc_context(STYLE):
        figure = _lifts_over_time(plan, compared.index.intersection(shown)) if len(shown) else None
        notes = [note for note in plan.notes if note not in plan.verdict]
        _write(Path(path), "Readout", plan.verdict, notes, figure, caption, plan_tables(plan))


def _lifts_over_time(plan: "Plan", arms: pd.Index) -> Figure:
    (figure, axes), lines = new_figure(3.2), []
    axes.axhline(0, color=GREY, linewidth=1)
    for place, (arm, colour) in enumerate(zip(arms, COLOURS, strict=False)):
        lifts = plan.history.xs(arm, level="arm").replace([-np.inf, np.inf], np.nan)
        epochs = lifts.index + 0.4 * ((place + 0.5) / len(arms) - 0.5)
        axes.vlines(epochs, lifts["lift_low"], lifts["lift_high"], color=colour, linewidth=1)
        lines += axes.plot(epochs, lifts["lift"], "o-", color=colour, markersize=4)
    last = plan.arms.loc[arms, ["lift_low", "lift_high"]].to_numpy()
    if np.isfinite(last).all():
        # A tiny first epoch's intervals would flatten all the others.
        low, high = min(last.min(), 0), max(last.max(), 0)
        axes.set_ylim(np.clip(axes.get_ylim(), 3 * low - 2 * high, 3 * high - 2 * low))
    better = "lower" if plan.lower_is_better else "higher"
    axes.set(xlabel="epoch", ylabel=f"lift ({better} is better)")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    add_legend(axes, lines, list(arms))
    return figure


def write_rehearsal(rehearsal: "Rehearsal", path: Path) -> None:
    with mpl.rc_context(STYLE):
        (figure, axes), chances = new_figure(3.2), rehearsal.by_epoch
        lines = [
            axes.plot(chances[method], "o-", color=colour, markersize=4, clip_on=False)[0]
            for method, colour in zip(chances, (COLOURS[0], GREY), strict=True)
        ]
        axes.set(xlabel="epoch", ylabel="chance of a proven winner", ylim=(0, 1))
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        add_legend(axes, lines, list(chances))
        caption = "The plain test gives all arms equal shares, and looks only once, at the end."
        _write(
            path, "Rehearsal", rehearsal.verdict, [], figure, caption, rehearsal_tables(rehearsal)
        )


def _write(
    path: Path,
    title: str,
    verdict: str,
    notes: list[str],
    figure: Figure | None,
    caption: str,
    tables: Iterable[tuple[str, pd.DataFrame]],
) -> None:
    drawn = figure and base64.b64encode(rendered(figure)["svg"]).decode()
    page = page_template(__package__, "page.html").render(
        title=title, verdict=verdict, notes=notes, figure=drawn, caption=caption, tables=tables
    )
    try:
        write_text(path, page)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}); name another place"
        ) from None

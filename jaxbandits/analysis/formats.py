"""Numbers and tables as text, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxbandits.analysis.leaderboard import PANEL
from jaxbandits.analysis.results import Results


def cell(value: Any, digits: int = 4) -> str:
    if isinstance(value, np.ndarray):
        return " ".join(cell(item, 3) for item in value[:20].tolist()) + " ..." * (len(value) > 20)
    if pd.isna(value):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"
    return f"{value:,}" if type(value) is int else str(value)


def spoken(column: str) -> str:
    return column.replace("_", " ")


def panel_title(group: str, problem: str) -> str:
    return f"{group}, {problem}" if problem else group


def leaderboard_tables(results: Results) -> Iterator[tuple[str, pd.DataFrame]]:
    """A title and a table of text for each group of instances and problem."""
    scaled = set(results.summary.loc[results.summary["unit"] != 1, "group"])
    for (group, problem), rows in results.leaderboard.groupby(PANEL, sort=False):
        metric = spoken(results.manifest["headline"]) + " (noise units)" * (group in scaled)
        table = {
            "policy": rows["variant"],
            "runs": rows["runs"].map(cell),
            metric: rows["mean"].map(cell),
            "95% interval": _spans(rows["low"], rows["high"], cell),
        }
        if "capped" in rows:
            # A run that was cut off would have gone on, so such a mean is only a lower bound.
            capped = rows["capped"] > 0
            table[metric] = table[metric].mask(capped, "over " + table[metric])
            table["95% interval"] = np.where(capped, "-", table["95% interval"])
            if capped.any():
                table["cut off"] = rows["capped"].map(_percent)
            table["errors"] = rows["errors"].map(_percent)
            table["at most"] = rows["errors_high"].map(_percent)
        if rows["ratio"].notna().any():
            table["vs uniform"] = rows["ratio"].map(_ratio)
            table["its interval"] = _spans(rows["ratio_low"], rows["ratio_high"], _ratio)
        if rows["wins"].notna().any():
            table["instances won"] = rows["wins"].map(lambda x: "-" if pd.isna(x) else f"{x:.0%}")
        count = rows["instances"].iloc[0]
        title = panel_title(str(group), str(problem)) + f" ({count:,} instances)" * int(count > 1)
        yield title, pd.DataFrame(table)


def _percent(value: float) -> str:
    return f"{100 * value:.3g}%"


def _ratio(value: float) -> str:
    return "-" if pd.isna(value) else f"{value:.3f}"


def _spans(low: "pd.Series[float]", high: "pd.Series[float]", show: Any) -> list[str]:
    return [
        "-" if pd.isna(a) else f"{show(a)} to {show(b)}" for a, b in zip(low, high, strict=True)
    ]

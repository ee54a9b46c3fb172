"""Policies across many instances, whatever their scales."""

import numpy as np
import pandas as pd


def shortfalls(cells: pd.DataFrame) -> pd.DataFrame:
    """Each mean as a multiple of the best on its instance, where every variant has run.

    It is infinite for a censored mean, and for any but the best where that is not positive.
    """
    place = ["problem", "instance"]
    complete = cells.groupby(place)["variant"].transform("size") == cells["variant"].nunique()
    cells = cells[complete]
    mean = cells["mean"].mask(cells["censored"], np.inf)
    best = mean.groupby([cells[key] for key in place]).transform("min")
    factor = (mean / best.where(best > 0)).mask(mean == best, 1).mask(cells["censored"])
    return cells[["group", *place, "variant"]].assign(factor=factor.fillna(np.inf))


def profile(factors: pd.DataFrame) -> pd.DataFrame:
    """Dolan and Moré's profile: the `share` of instances within `factor` of the best."""
    keys = ["problem", "variant"]
    ranked = factors.sort_values("factor", kind="stable")
    share = ranked.groupby(keys)["factor"].rank(method="max", pct=True)
    steps = ranked[[*keys, "factor"]].assign(share=share).drop_duplicates()
    steps = steps[np.isfinite(steps["factor"])].sort_values(keys, kind="stable")
    return steps.reset_index(drop=True)

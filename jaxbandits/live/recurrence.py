"""Units that have several rows, which are then not independent."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxbandits.live.lifts import student

# The part of the rows that may repeat a unit, and the part of the units that may be in two arms.
_FEW_REPEATS, _FEW_CROSSINGS = 0.1, 0.01
_TYPICAL_BOUNDARY = 3.0
_FIX = "give one row for each unit, with its whole outcome, in the epoch in which it first came"


class Recurrence(NamedTuple):
    dependence: float = 1.0
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def recurrence(
    labels: np.ndarray, arm: np.ndarray, metric: np.ndarray, residual: np.ndarray, summaries: bool
) -> Recurrence:
    """For each row: whose it is, and its outcome less the mean of its epoch and arm."""
    rows = pd.DataFrame({"metric": metric, "unit": pd.factorize(labels)[0], "arm": arm})
    repeats = rows.duplicated(["metric", "unit"]).to_numpy()
    # One label for all of a metric's summaries is its unit of measurement.
    if not repeats.any() or (summaries and (~repeats).sum() == len(set(metric))):
        return Recurrence()
    clusters = rows.assign(sum=residual).groupby(["metric", "unit", "arm"])["sum"].sum()
    clustered = (clusters**2).groupby("metric").sum()
    independent = pd.Series(residual**2).groupby(metric).sum()
    # The cluster-robust variance, which few units know only roughly.
    freedom = max(clusters.groupby(["metric", "arm"]).size().median() - 1, 1)
    roughness = (student(_TYPICAL_BOUNDARY, 2 * freedom) / _TYPICAL_BOUNDARY) ** 2
    effect = (clustered / independent).fillna(1).max() * (1 + 1 / freedom) * roughness
    dependence = max(float(effect), 1.0)
    said = (
        f"Units recur: {repeats.sum():,} of {len(rows):,} rows repeat a `unit`, such as "
        f"{labels[repeats.argmax()]!r}. Such rows are not independent, so the intervals are "
        f"{dependence**0.5:.2f} times as wide."
    )
    arms = rows.groupby("unit")["arm"].nunique()
    if (arms > 1).mean() > _FEW_CROSSINGS:
        said += (
            f" {(arms > 1).sum():,} units are in more than one arm. Keep each in one, and {_FIX}."
        )
    elif repeats.mean() > _FEW_REPEATS:
        said += f" For a verdict, {_FIX}."
    else:
        return Recurrence(dependence, notes=(said,))
    return Recurrence(dependence, doubts=(said,))

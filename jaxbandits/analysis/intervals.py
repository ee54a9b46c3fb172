"""95% intervals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

LEVEL = 0.05


def t_margin(count: Any, level: float = LEVEL) -> np.ndarray:
    """How many standard errors an interval reaches from the mean of `count` values."""
    return special.stdtrit(_freedom(count), 1 - level / 2)


def t_chance(standard_errors: Any, count: Any) -> np.ndarray:
    """The two-sided p-value."""
    return 2 * special.stdtr(_freedom(count), -np.abs(standard_errors))


def _freedom(count: Any) -> np.ndarray:
    return np.where(np.asarray(count) > 1, np.asarray(count) - 1, np.nan)


def exact_interval(hits: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's interval for a rate, which stays honest at none and at all."""
    low = special.betaincinv(np.maximum(hits, 1), trials - hits + 1, LEVEL / 2)
    high = special.betaincinv(hits + 1, np.maximum(trials - hits, 1), 1 - LEVEL / 2)
    return np.where(hits > 0, low, 0.0), np.where(hits < trials, high, 1.0)


def holm(chances: np.ndarray, tests: int) -> np.ndarray:
    """Which reject, of the least p-values of so many tests, with a 5% chance of any false one."""
    order = np.argsort(chances)
    passed = chances[order] * (tests - np.arange(len(chances))) < LEVEL
    rejected = np.empty(len(chances), bool)
    rejected[order] = np.logical_and.accumulate(passed)
    return rejected


def with_intervals(moments: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """Replaces each `METRIC_squares` by `_sd`, `_se`, and Student's `_low` and `_high`."""
    runs = moments["runs"].to_numpy()
    counts, index = np.unique(runs, return_inverse=True)
    margin = t_margin(counts)[index]
    columns: dict[str, np.ndarray] = {}
    for metric in metrics:
        mean = moments[f"{metric}_mean"].to_numpy()
        sd = np.sqrt(moments[f"{metric}_squares"].to_numpy() / _freedom(runs))
        se = sd / np.sqrt(runs)
        values = {"mean": mean, "sd": sd, "se": se, "low": mean - margin * se}
        values["high"] = mean + margin * se
        columns |= {f"{metric}_{name}": value for name, value in values.items()}
    used = [f"{metric}_{name}" for metric in metrics for name in ("mean", "squares")]
    return moments.drop(columns=used).assign(**columns)

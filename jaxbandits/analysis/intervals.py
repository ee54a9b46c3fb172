"""95% intervals."""

import numpy as np
import pandas as pd
from scipy import special

_TAIL = 0.025


def t_margin(count: "np.ndarray | pd.Series | int") -> np.ndarray:
    """How many standard errors an interval reaches from the mean of `count` values."""
    return special.stdtrit(
        np.where(np.asarray(count) > 1, np.asarray(count) - 1, np.nan), 1 - _TAIL
    )


def exact_interval(hits: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's interval for a rate, which stays honest at none and at all."""
    low = special.betaincinv(np.maximum(hits, 1), trials - hits + 1, _TAIL)
    high = special.betaincinv(hits + 1, np.maximum(trials - hits, 1), 1 - _TAIL)
    return np.where(hits > 0, low, 0.0), np.where(hits < trials, high, 1.0)


def with_intervals(moments: pd.DataFrame, metrics: list[str], rates: list[str]) -> pd.DataFrame:
    """Replaces each `METRIC_squares` by `_sd`, `_se`, `_low` and `_high`. `rates` are 0 or 1."""
    runs = moments["runs"].to_numpy()
    counts, index = np.unique(runs, return_inverse=True)
    margin = t_margin(counts)[index]
    columns: dict[str, np.ndarray] = {}
    for metric in metrics:
        mean = moments[f"{metric}_mean"].to_numpy()
        sd = np.sqrt(moments[f"{metric}_squares"].to_numpy() / np.where(runs > 1, runs - 1, np.nan))
        se = sd / np.sqrt(runs)
        low, high = mean - margin * se, mean + margin * se
        if metric in rates:
            low, high = exact_interval(np.round(mean * runs), runs)
        values = {"mean": mean, "sd": sd, "se": se, "low": low, "high": high}
        columns |= {f"{metric}_{name}": value for name, value in values.items()}
    used = [f"{metric}_{name}" for metric in metrics for name in ("mean", "squares")]
    return moments.drop(columns=used).assign(**columns)

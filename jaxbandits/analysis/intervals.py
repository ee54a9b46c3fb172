"""95% intervals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

LEVEL = 0.05


def t_margin(count: Any, level: float = LEVEL) -> np.ndarray:
    """How many standard errors an interval reaches from the mean of `count` values."""
    count = np.asarray(count)
    # The quantile is slow, and the counts are few: most often there is one.
    if count.size and count.min() == count.max():
        return np.full(count.shape, special.stdtrit(_freedom(count.flat[0]), 1 - level / 2))
    counts, index = np.unique(count, return_inverse=True)
    return special.stdtrit(_freedom(counts), 1 - level / 2)[index].reshape(count.shape)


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


def mean_interval(
    mean: Any, se: Any, count: Any, skew: Any = 0.0, signed: Any = True
) -> tuple[np.ndarray, np.ndarray]:
    """Student's interval, lengthened on the side of a long tail, and above 0 unless `signed`.

    `skew` is that of the mean: the values' own, over the root of their count. A mean that k rare
    large values drive has a skew of 1 / sqrt(k), and is as uncertain as a Poisson count of k. So
    the long side ends where that count's exact interval does, as in Fay and Feuer's gamma interval.
    """
    t = t_margin(count)
    with np.errstate(invalid="ignore", divide="ignore"):
        relative = np.where(signed, 0, np.nan_to_num(np.divide(se, mean)))
    # Few values understate their skew. Those that cannot be negative get at least a gamma law's.
    down, up = (t * _lengthening(np.maximum(*one)) for one in ((-skew, 0), (skew, 2 * relative)))
    # Wilson and Hilferty's form of the gamma law's quantile.
    share = np.maximum(1 - relative**2 / 9 - down * relative / 3, 0) ** 3
    return np.where(signed, mean - down * se, share * mean), mean + up * se


def ratio_interval(
    ratio: np.ndarray, se: np.ndarray, count: np.ndarray, skew: np.ndarray, signed: np.ndarray
) -> np.ndarray:
    """Student's on the logarithm, and longer where the skew asks; as a mean's if `signed`."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        reach = t_margin(count) * np.where(ratio == 0, 0, se / ratio)
        down, up = (
            np.maximum(np.exp(reach), 1 + reach * _lengthening(np.maximum(side, 0)))
            for side in (-skew, skew)
        )
        ends = np.array([ratio / down, ratio * up])
        return (
            np.where(signed, mean_interval(ratio, se, count, skew), ends) if signed.any() else ends
        )


def _lengthening(skew: np.ndarray) -> np.ndarray:
    """How much further than a normal one a count's interval reaches up; within 1% for k >= 1."""
    z = special.ndtri(1 - LEVEL / 2)
    return 1 + skew * ((z**2 + 2) / 3 + 0.66 * skew) / z


def skew_from(squares: Any, cubes: Any) -> np.ndarray:
    """The skew of a mean, from the sums of its values' squared and cubed deviations."""
    with np.errstate(invalid="ignore", divide="ignore"):
        skew = cubes / squares**1.5
    return np.where(np.isnan(skew), 0, skew).clip(-1, 1)


def skew_of(deviations: np.ndarray) -> np.ndarray:
    """The skew of each row's mean, from its values' deviations on a scale near 1."""
    squares = np.einsum("...i,...i", deviations, deviations)
    return skew_from(squares, np.einsum("...i,...i,...i", deviations, deviations, deviations))


def holm(chances: np.ndarray, tests: int, level: float = LEVEL) -> np.ndarray:
    """Which reject, of the least p-values of so many tests; any does so falsely at this level."""
    order = np.argsort(chances)
    passed = chances[order] * (tests - np.arange(len(chances))) < level
    rejected = np.empty(len(chances), bool)
    rejected[order] = np.logical_and.accumulate(passed)
    return rejected


def with_intervals(moments: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """Replaces each `METRIC_squares` by `_sd`, `_se`, `_low` and `_high`.

    These follow `METRIC_skew` and `METRIC_signed`, and without them are Student's.
    """
    runs = moments["runs"].to_numpy()
    columns: dict[str, np.ndarray] = {}
    for metric in metrics:
        mean = moments[f"{metric}_mean"].to_numpy()
        sd = np.sqrt(moments[f"{metric}_squares"].to_numpy() / _freedom(runs))
        se = sd / np.sqrt(runs)
        skew, signed = moments.get(f"{metric}_skew", 0.0), moments.get(f"{metric}_signed", True)
        low, high = mean_interval(mean, se, runs, np.asarray(skew), np.asarray(signed) | (mean < 0))
        values = {"mean": mean, "sd": sd, "se": se, "low": low, "high": high}
        columns |= {f"{metric}_{name}": value for name, value in values.items()}
    used = [f"{metric}_{name}" for metric in metrics for name in ("mean", "squares")]
    return moments.drop(columns=used).assign(**columns)

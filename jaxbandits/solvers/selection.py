"""What it costs to pick the arm that looks best, by quadrature in float64."""

from collections.abc import Iterator

import numpy as np
from scipy import special

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_KNOTS = np.arange(-9.0, 10.0, 1.5)
_CELLS_AT_ONCE = 2**21


def selection_regret(mean: np.ndarray, spread: np.ndarray, noise: np.ndarray) -> float:
    """E[best value - value of the arm with the highest estimate], for independent arms.

    An arm's value is normal with `mean` and deviation `spread`, which may be zero. Its estimate
    adds normal noise of deviation `noise`.
    """
    fixed = spread == 0
    mean = mean - mean.max()
    deviation = np.hypot(spread, noise)
    picked = sum(
        (chances * (mean + (spread / deviation) ** 2 * (points - mean))).sum()
        for points, chances in _winning_densities(mean, deviation, -np.inf)
    )
    best = mean[fixed].max(initial=-np.inf)
    if not fixed.all():
        pieces = _winning_densities(mean[~fixed], spread[~fixed], best)
        mass, worth = np.sum([(one.sum(), (one * at).sum()) for at, one in pieces], axis=0)
        best = worth + ((1 - mass) * best if fixed.any() else 0)
    return max(float(best - picked), 0.0)


def _winning_densities(
    mean: np.ndarray, deviation: np.ndarray, least: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Quadrature points above `least`, and each arm's chance of being the maximum at each.

    They come a few at a time, so that many arms fit in memory.
    """
    knots = mean + deviation * _KNOTS[:, None]
    least = max(least, knots[0].max())
    # Snapping to a grid of each arm's own scale merges the knots of arms that are alike.
    step = 2.0 ** np.floor(np.log2(deviation / 2))
    knots = np.unique(np.maximum(np.append(np.round(knots / step) * step, least), least))
    half = np.diff(knots)[:, None] / 2
    points = (knots[:-1, None] + half * (1 + _NODES)).reshape(-1, 1)
    weights = (half * _WEIGHTS).reshape(-1, 1)
    for some in np.array_split(
        np.arange(len(points)), 1 + points.size * mean.size // _CELLS_AT_ONCE
    ):
        standard = (points[some] - mean) / deviation
        log_below = special.log_ndtr(standard)
        log_others = log_below.sum(axis=1, keepdims=True) - log_below
        density = np.exp(log_others - standard**2 / 2) / (deviation * np.sqrt(2 * np.pi))
        yield points[some], density * weights[some]

"""What it costs to pick the arm that looks best, by quadrature in float64."""

import numpy as np
from scipy import special

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_KNOTS = np.arange(-9.0, 10.0, 1.5)


def selection_regret(mean: np.ndarray, spread: np.ndarray, noise: np.ndarray) -> float:
    """E[best value - value of the arm with the highest estimate], for independent arms.

    An arm's value is normal with `mean` and deviation `spread`, which may be zero. Its estimate
    adds normal noise of deviation `noise`.
    """
    fixed = spread == 0
    mean = mean - mean.max()
    deviation = np.hypot(spread, noise)
    points, chances = _winning_densities(mean, deviation, -np.inf)
    value_given_estimate = mean + (spread / deviation) ** 2 * (points - mean)
    picked = (chances * value_given_estimate).sum()
    best = mean[fixed].max(initial=-np.inf)
    if not fixed.all():
        points, chances = _winning_densities(mean[~fixed], spread[~fixed], best)
        held = (1 - chances.sum()) * best if fixed.any() else 0
        best = (chances * points).sum() + held
    return max(float(best - picked), 0.0)


def _winning_densities(
    mean: np.ndarray, deviation: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """Quadrature points above `least`, and each arm's chance of being the maximum at each."""
    knots = mean + deviation * _KNOTS[:, None]
    least = max(least, knots[0].max())
    # Snapping to a grid of each arm's own scale merges the knots of arms that are alike.
    step = 2.0 ** np.floor(np.log2(deviation / 2))
    knots = np.unique(np.maximum(np.append(np.round(knots / step) * step, least), least))
    half = np.diff(knots)[:, None] / 2
    points = (knots[:-1, None] + half * (1 + _NODES)).reshape(-1, 1)
    standard = (points - mean) / deviation
    log_below = special.log_ndtr(standard)
    log_others = log_below.sum(axis=1, keepdims=True) - log_below
    density = np.exp(log_others - standard**2 / 2) / (deviation * np.sqrt(2 * np.pi))
    return points, density * (half * _WEIGHTS).reshape(-1, 1)

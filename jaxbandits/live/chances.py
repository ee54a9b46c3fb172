"""The chances that an arm is the best, or better than the control, where there is no prior.

A flat prior would take noise for effects, and be too sure of the leader. So the effects are normal
with a spread that is itself unknown, and a few arms at either end may lie much further out.
"""

import functools

import numpy as np
from scipy import linalg, special

from jaxbandits.live.design import Design
from jaxbandits.live.effects import Effects
from jaxbandits.live.lifts import Evidence

# The usual spread of the arms, as a part of their level, and the spread of its logarithm.
_USUAL_SPREAD, _LOG_SPREAD = 0.04, 0.7
_SPREADS = 16
# The odds that an arm is an outlier, and how many times further out those lie.
_OUTLIER_ODDS, _OUTLIER_REACH = 0.05, 6.0
_DRAWS, _MOST_NUMBERS = 2**15, 2**22


@functools.lru_cache(maxsize=2)
def normals(dimensions: int) -> np.ndarray:
    """The same at every call, so that the same data give the same answer."""
    half = np.random.default_rng(0).normal(
        size=(min(_DRAWS, _MOST_NUMBERS // dimensions) // 2, dimensions)
    )
    return np.stack([half, -half], axis=1).reshape(-1, dimensions)


def usual_spread(design: Design, evidence: Evidence) -> float:
    """What arms tend to differ by: a few percent, and about what the test was built to see."""
    shares, levels = design.first_metric, evidence.tallies.levels
    level = abs(shares @ levels[: len(shares), 0])
    sigma = np.sqrt(shares @ evidence.noise.pooled[: len(shares), 0])
    error = sigma * np.sqrt(len(design.arms) / design.planned.sum())
    # Percentages mean nothing where the level is about zero, or an offset far from it.
    if not level or not (evidence.noise.rates[0] or 3 * error < level < 5 * sigma):
        return float(1.5 * error)
    return float((_USUAL_SPREAD * level) ** 0.75 * error**0.25)


def posterior_draws(effects: Effects, usual: float) -> np.ndarray:
    """Draws by arms, for one run's overall effects."""
    estimate, covariance = effects.estimate[0, 0] / usual, effects.covariance[0, 0] / usual**2
    arms = len(estimate)
    contrasts = linalg.helmert(arms)
    seen, noise = contrasts @ estimate, contrasts @ covariance @ contrasts.T
    spreads = np.geomspace(0.1, max(20, 2 * np.ptp(estimate)), _SPREADS)
    ranks = estimate.argsort().argsort()
    ends = {(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (arms // 2, 0)}
    outliers = np.array(
        [(ranks < a) | (ranks >= arms - b) for a, b in sorted(ends) if a + b < arms - 1]
    )
    scales = (spreads[:, None, None] * np.where(outliers, _OUTLIER_REACH, 1)).reshape(-1, arms)
    # Student's tails in the logarithm, so that data can overrule the usual spread.
    prior = -2.5 * np.log1p((np.log(spreads)[:, None] / _LOG_SPREAD) ** 2 / 4)
    prior = prior + np.log(_OUTLIER_ODDS) * outliers.sum(axis=1)

    def total(scale: np.ndarray) -> np.ndarray:
        return noise + (contrasts * scale**2) @ contrasts.T

    fits = [
        np.linalg.slogdet(one)[1] + seen @ np.linalg.solve(one, seen) for one in map(total, scales)
    ]
    weights = special.softmax(prior.ravel() - np.array(fits) / 2)
    points = normals(2 * arms - 1)
    edges = 2 * np.round(np.append(0, weights.cumsum()) * len(points) / 2).astype(int)
    errors = points[:, arms:] @ np.linalg.cholesky(noise).T
    draws = np.empty((len(points), arms))
    for model in np.diff(edges).nonzero()[0]:
        scale, rows = scales[model], slice(edges[model], edges[model + 1])
        # Matheron's rule: a draw from the prior, corrected by how far it misses the data.
        drawn = scale * points[rows, :arms]
        missed = seen - drawn @ contrasts.T - errors[rows]
        draws[rows] = drawn + missed @ np.linalg.solve(total(scale), contrasts * scale**2)
    return usual * draws


def probability_best(draws: np.ndarray, retired: np.ndarray) -> np.ndarray:
    winners = np.where(retired, -np.inf, draws).argmax(axis=1)
    return np.bincount(winners, minlength=len(retired)) / len(draws)


def expected_value(draws: np.ndarray, precision: np.ndarray, retired: np.ndarray) -> float:
    """Of the arm that will seem best once each has been measured with this further precision."""
    centred = (draws - draws.mean(axis=1, keepdims=True))[:, ~retired]
    variance = centred.var(axis=0) * len(retired) / (len(retired) - 1)
    learned = variance * np.sqrt(precision[~retired] / (1 + variance * precision[~retired]))
    points = normals(2 * len(retired) - 1)[:, : len(learned)]
    return float((centred.mean(axis=0) + learned * points).max(axis=1).mean())

"""Where to look for rare errors: the likeliest ways in which each phase drops the best arm.

A way is a phase and a level. The best arm is tilted down to the level, and as many rivals as the
phase keeps are tilted up to it. On the host, in float64, for one instance.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxbandits.arms.divergences import namespace
from jaxbandits.settings.budget.schedule import Schedule

# Strictly inside (0, 1), and crowded at the ends, where a narrow law puts the level.
_GRID = (1 - np.cos(np.pi * (np.arange(96) + 0.5) / 96)) / 2
_WAYS_PER_PHASE = 3
# Runs without a tilt, which keep every weight below 1 / this.
LEAST_PLAIN = 0.02
# Ways within this many nats of the likeliest share so many of the runs equally, since their
# probabilities are only estimates.
_PLAUSIBLE, _SHARED = 9.0, 0.2
_NEVER = -2000.0


class Ways(NamedTuple):
    """The first is no tilt at all, and has the phase -1."""

    share: np.ndarray
    phase: np.ndarray
    tilts: np.ndarray  # [arms, ways]
    log_odds: np.ndarray  # of each rival's being picked


def add_factor(polynomials: Any, log_value: Any) -> Any:
    """The logarithms of the elementary symmetric polynomials (axis 0), with one more value."""
    xp = namespace(polynomials)
    return xp.concatenate(
        [polynomials[:1], xp.logaddexp(polynomials[1:], polynomials[:-1] + log_value)]
    )


def log_elementary(log_values: np.ndarray, degree: int) -> np.ndarray:
    """The logarithms of the sums of all products of 0, 1, ... `degree` of the values."""
    polynomials = np.full((degree + 1, *log_values.shape[1:]), -np.inf)
    polynomials[0] = 0
    for log_value in log_values:
        polynomials = add_factor(polynomials, log_value)
    return polynomials


def find_ways(arms: Any, schedule: Schedule) -> Ways:
    """`arms` is a `Cramer` with one best arm."""
    best, found = int(arms.means.argmax()), []
    is_best = np.arange(len(arms.means)) == best
    means, highest = (np.sort(values[~is_best])[::-1] for values in (arms.means, arms.highest))
    for phase, (until, keep, since) in enumerate(zip(*schedule, strict=True)):
        if keep >= np.append(len(is_best), schedule.entering)[phase]:
            continue
        low, high = (
            max(means[keep - 1], arms.lowest[best]),
            min(arms.means[best], highest[keep - 1]),
        )
        if low > high:
            continue
        levels = (low + (high - low) * _GRID)[:, None]
        costs, tilts = (until - since) * arms.rate(levels), arms.slope(levels)
        moved = np.where(is_best, levels < arms.means, (levels > arms.means) & np.isfinite(costs))
        log_odds = np.where(levels > arms.means, np.maximum(-costs, _NEVER), 0)
        normal = np.sign(levels - arms.means) * np.sqrt(2 * np.minimum(costs, -_NEVER))
        score = _log_chance_that_some_pass(normal[:, ~is_best].T, keep) - costs[:, best]
        padded = np.pad(score, 1, constant_values=-np.inf)
        peaks = np.flatnonzero((score > padded[:-2]) & (score >= padded[2:]))
        for peak in peaks[np.argsort(-score[peaks])][:_WAYS_PER_PHASE]:
            found.append((score[peak], phase, tilts[peak] * moved[peak], log_odds[peak]))
    scores = np.array([way[0] for way in found])
    plain = np.zeros(len(is_best))
    _, phases, tilts, log_odds = map(np.array, zip((0, -1, plain, plain), *found, strict=True))
    shares = _shares(scores)
    used = shares > 0
    return Ways(shares[used], phases[used], tilts[used].T, log_odds[used].T)


def _log_chance_that_some_pass(normal: np.ndarray, least: int) -> np.ndarray:
    """That `least` or more of independent standard normals exceed their entries in `normal`."""
    passes, fails = special.log_ndtr(-normal), special.log_ndtr(normal)
    counts = log_elementary(passes - fails, len(normal))
    return special.logsumexp(counts[least:], axis=0) + fails.sum(axis=0)


def _shares(scores: np.ndarray) -> np.ndarray:
    if not len(scores):
        return np.ones(1)
    plausible = scores > scores.max() - _PLAUSIBLE
    tilted = (1 - _SHARED) * special.softmax(scores) + _SHARED * plausible / plausible.sum()
    # Errors that are not rare are found best without a tilt.
    plain = np.clip(2 * np.exp(min(special.logsumexp(scores), 0)), LEAST_PLAIN, 0.8)
    return np.append(plain, (1 - plain) * tilted)

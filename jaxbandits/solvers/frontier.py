"""The limiting proportions of top-two rules, and the best of them for given costs.

They form one curve: give the best arm weight 1 and the runner-up any weight, and each other rival
the weight that makes its evidence the same. Arrays have the arms on axis 0, in float64.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.arms.cramer import divergence
from jaxbandits.arms.families import Family
from jaxbandits.kernels.host import in_float64
from jaxbandits.solvers.roots import rising_root

# The log odds of a rival's share in its pooled mean go this far. Beyond, float64 loses the share.
_REACH = 34.0
_TINY = 1e-200


class Point(NamedTuple):
    """One point of the curve. The best arm's own entries in the last three are NaN."""

    weights: np.ndarray
    beta: np.ndarray
    # Pulls for each unit of log T.
    length: np.ndarray
    pooled_means: np.ndarray
    from_best: np.ndarray  # the divergences to the pooled means
    from_rival: np.ndarray

    def cost(self, costs: np.ndarray) -> np.ndarray:
        return self.length * (self.weights * costs).sum(axis=0)

    @property
    def evidence(self) -> np.ndarray:
        """For each pull, against the closest rival."""
        return np.fmin.reduce(self.beta * self.from_best + self.weights * self.from_rival, axis=0)

    def least_cost(self, costs: np.ndarray) -> np.ndarray:
        """No proportions cost less than this, whether or not the point is the cheapest.

        It is the dual bound, from mixing the rivals by their cost over `from_rival`.
        """
        mixture, best = costs / self.from_rival, np.isnan(self.pooled_means)
        demand = np.nansum(mixture * self.from_best, axis=0) / (costs * best).sum(axis=0)
        return np.nansum(mixture, axis=0) / np.maximum(demand, 1)


class Frontier:
    """For instances with one best arm."""

    def __init__(self, family: Family, means: np.ndarray):
        self.family, self.means = family, means
        order = np.argsort(-means, axis=0, kind="stable")
        self.best, self.runner_up = order[:1], order[1:2]
        self.rivals = means < self._of(self.best, means)
        self.best_family = jax.tree.map(lambda field: self._of(self.best, field), family)

    def at_rate(self, beta: np.ndarray) -> Point:
        return self._where(lambda point: beta - point.beta)

    def cheapest(self, costs: np.ndarray) -> Point:
        """Each rival's cost for its evidence then adds up to the best arm's."""

        def imbalance(point: Point) -> np.ndarray:
            rivals = np.nansum(costs * point.from_best / point.from_rival, axis=0)
            return np.arcsinh(np.log(rivals / self._of(self.best, costs)[0]))

        return self._where(imbalance)

    def _where(self, rising: Callable[[Point], np.ndarray]) -> Point:
        ends = np.full(self.means.shape[1:], _REACH)
        with np.errstate(all="ignore"), in_float64():
            return self._point(rising_root(lambda odds: rising(self._point(odds)), -ends, ends))

    def _point(self, log_odds: np.ndarray) -> Point:
        own = np.broadcast_to(log_odds, self.means.shape)
        level = self._of(self.runner_up, self._pairs(own)[0])
        # No rival needs higher odds than the runner-up.
        least = np.where(self.rivals, own - 2 * _REACH, own)
        found = rising_root(
            lambda odds: np.log((self._pairs(odds)[0] + _TINY) / (level + _TINY)), least, own
        )
        _, weights, *pairs = self._pairs(found)
        weights = np.where(self.rivals, weights, 1)
        total = weights.sum(axis=0)
        rivals_only = (np.where(self.rivals, values, np.nan) for values in pairs)
        return Point(weights / total, 1 / total, total / level[0], *rivals_only)

    def _pairs(self, log_odds: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each rival's evidence, weight, pooled mean, and the two divergences to that."""
        top, odds = (
            np.broadcast_to(self._of(self.best, self.means), self.means.shape),
            np.exp(log_odds),
        )
        pooled = top + (self.means - top) * odds / (1 + odds)
        from_best = divergence(self.best_family, top, pooled)
        from_rival = divergence(self.family, self.means, pooled)
        # A noisier arm counts for less in a pooled mean.
        own, best = (np.asarray(one.variance(pooled)) for one in (self.family, self.best_family))
        weights = odds * np.where(own == best, 1, own / best)
        # A pooled mean that has rounded to the end of the range must not look infinitely far.
        evidence = np.where(pooled < top, from_best + weights * from_rival, 0)
        return evidence, weights, pooled, from_best, from_rival

    @staticmethod
    def _of(arm: np.ndarray, values: Any) -> np.ndarray:
        return np.take_along_axis(np.asarray(values), arm, axis=0)

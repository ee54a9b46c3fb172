"""The variance of one unit's outcome, from data that may be few, or all alike."""

from typing import NamedTuple

import numpy as np

from jaxbandits.errors import InputError
from jaxbandits.live.design import Design
from jaxbandits.live.tallies import Tallies, ratio

# What a wider pool lends to an estimate: degrees of freedom, or outcomes of the rarer kind.
_POOL_WEIGHT, _POOL_EVENTS = 8.0, 4.0
# Without `sigma`, a variance that has fewer is too rough for intervals that take it as known.
LEAST_FREEDOM = 30


class Noise(NamedTuple):
    # For errors only. As weights they would discount the epochs with large sales.
    cells: np.ndarray  # epochs by arms by columns by runs
    arms: np.ndarray  # over all the epochs
    pooled: np.ndarray  # over all the arms too
    freedom: np.ndarray  # of each column's estimate, by runs
    rates: list[bool]  # for each metric, whether its outcomes are 0 or 1
    known: bool  # otherwise it is 1, and no number has a unit yet

    @property
    def rough(self) -> np.ndarray:
        return self.freedom < LEAST_FREEDOM

    @property
    def cautious(self) -> np.ndarray:
        """For each arm. One that has missed the rare large sales has a low variance by luck."""
        return np.maximum(self.arms, self.pooled)


def estimate_noise(tallies: Tallies, design: Design) -> Noise:
    cells, arms = np.ones(tallies.units.shape), np.ones(tallies.units.shape[1:])
    freedom, rates, known = np.full(arms.shape[1:], np.inf), [], True
    for metric in range(design.problem.metric_count):
        own = slice(None) if design.problem.segments else slice(metric, metric + 1)
        units, means, spread = (table[:, :, own] for table in tallies.tables[1:])
        given = None if design.sigma is None else design.sigma[:, metric, None, None] ** 2
        rates.append(design.logistic or are_rates(units, means, spread))
        if given is not None and not spread.any():
            cells[:, :, own], arms[:, own], rates[-1] = given, given, design.logistic
        elif rates[-1]:
            cells[:, :, own], arms[:, own] = _of_rates(units, means)
        elif spread.any():
            # Outcomes that were all alike, such as no sales yet, say nothing of their variance.
            each = np.where(spread > 0, units - 1, 0)
            cells[:, :, own], arms[:, own] = _pooled(each, spread, given)
            if given is None:
                freedom[own] = each.sum(axis=(0, 1, 2))
        elif units.any() or design.needs_a_scale:
            raise InputError(
                "problem.sigma: this key is missing, and no data show the noise yet; "
                "give the standard deviation of one unit's outcome"
            )
        else:
            known = False
    cells, arms = tallies.dependence * cells, tallies.dependence * arms
    weights = tallies.units.sum(axis=0) + 1
    pooled = (weights * arms).sum(axis=0) / weights.sum(axis=0)
    return Noise(cells, arms, pooled, freedom, rates, known)


def are_rates(units: np.ndarray, means: np.ndarray, variance: np.ndarray) -> bool:
    """Whether the variances are those of outcomes that are 0 or 1, to within rounding."""
    seen = units > 0
    units, means, variance = units[seen], means[seen], variance[seen]
    expected = means * (1 - means)
    slack = expected * (0.03 + 1 / np.maximum(units - 1, 1))
    return bool(seen.any() and np.all(np.abs(variance - expected) <= slack))


def _of_rates(units: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each result's rate pulled towards its arm's, and that to all arms', so that none is 0."""
    events = units * means
    overall = (events.sum(axis=(0, 1)) + 0.5) / (units.sum(axis=(0, 1)) + 1)
    weight = _POOL_EVENTS / np.minimum(overall, 1 - overall)
    arms = (events.sum(axis=0) + weight * overall) / (units.sum(axis=0) + weight)
    cells = (events + weight * arms) / (units + weight)
    return cells * (1 - cells), arms * (1 - arms)


def _pooled(
    freedom: np.ndarray, variance: np.ndarray, given: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each result's variance pulled towards its arm's, that to all arms', and that to `given`."""
    squares = freedom * variance
    total, count = squares.sum(axis=(0, 1, 2)), freedom.sum(axis=(0, 1, 2))
    overall = ratio(total, count)
    if given is not None:
        overall = (total + _POOL_WEIGHT * given) / (count + _POOL_WEIGHT)
    arms = (squares.sum(axis=0) + _POOL_WEIGHT * overall) / (freedom.sum(axis=0) + _POOL_WEIGHT)
    return (squares + _POOL_WEIGHT * arms) / (freedom + _POOL_WEIGHT), arms

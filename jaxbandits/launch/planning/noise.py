"""The variance of one unit's outcome, from data that may be few, or all alike."""

from typing import NamedTuple

import numpy as np

from jaxbandits.errors import InputError
from jaxbandits.launch.planning.design import Design
from jaxbandits.launch.planning.observed import Observed
from jaxbandits.settings.batched.experiment import bernoulli_variance

# The degrees of freedom that a wider pool lends to a variance.
_POOL_WEIGHT = 8.0
# Without `sigma`, a variance that has fewer is too rough for intervals that take it as known.
LEAST_FREEDOM = 30


class Noise(NamedTuple):
    variance: np.ndarray  # all the design's epochs, by arms and columns
    binary: bool
    known: bool  # otherwise it is 1, and no number has a unit yet
    rough: tuple[int, ...]  # the columns whose variance rests on too few results


def estimate_noise(observed: Observed, design: Design) -> Noise:
    shape = (max(design.problem.epochs, len(observed.units)), *observed.units.shape[1:])
    rough: list[int] = []
    variance, rates, known = np.ones(shape), [], True
    for metric in range(design.problem.metric_count):
        own = slice(None) if design.problem.segments else slice(metric, metric + 1)
        units, means, spread = (table[:, :, own] for table in observed[1:])
        given = None if design.sigma is None else design.sigma[:, metric, None] ** 2
        rates.append(design.logistic or _are_rates(units, means, spread))
        if given is not None and not spread.any():
            variance[:, :, own], rates[-1] = given, design.logistic
        elif rates[-1]:
            variance[:, :, own] = bernoulli_variance(units, means, 0.5)
        elif spread.any():
            # Outcomes that were all alike, such as no sales yet, say nothing of their variance.
            freedom = np.where(spread > 0, units - 1, 0)
            if given is None and freedom.sum() < LEAST_FREEDOM:
                rough += range(shape[2])[own]
            cells, arms = _pooled(freedom, spread, given)
            variance[:, :, own] = arms
            variance[: len(cells), :, own] = cells
        elif units.any() or design.needs_a_scale:
            raise InputError(
                "problem.sigma: this key is missing, and no data show the noise yet; "
                "give the standard deviation of one unit's outcome"
            )
        else:
            known = False
    binary = design.logistic if design.problem.segments else rates == [True]
    return Noise(variance, binary, known, tuple(rough))


def _are_rates(units: np.ndarray, means: np.ndarray, variance: np.ndarray) -> bool:
    """Whether the variances are those of outcomes that are 0 or 1, to within rounding."""
    seen = units > 0
    units, means, variance = units[seen], means[seen], variance[seen]
    expected = means * (1 - means)
    slack = expected * (0.03 + 1 / np.maximum(units - 1, 1))
    return bool(seen.any() and np.all(np.abs(variance - expected) <= slack))


def _pooled(
    freedom: np.ndarray, variance: np.ndarray, given: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each result's variance pulled towards its arm's, that to all arms', and that to `given`."""
    squares = freedom * variance
    overall = squares.sum() / freedom.sum()
    if given is not None:
        overall = (squares.sum() + _POOL_WEIGHT * given) / (freedom.sum() + _POOL_WEIGHT)
    arms = (squares.sum(axis=0) + _POOL_WEIGHT * overall) / (freedom.sum(axis=0) + _POOL_WEIGHT)
    return (squares + _POOL_WEIGHT * arms) / (freedom + _POOL_WEIGHT), arms

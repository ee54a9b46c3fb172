"""Differences between arms, with intervals that hold at every look, whatever the allocation.

Two arms are compared within each epoch, so no level can favour either. Given the past, that
difference over its standard error is standard normal at any shares. Weighted by the root of each
epoch's traffic, these add up to a Gaussian random walk (Lehmacher and Wassmer, 1999).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from jaxbandits.live.design import Design
from jaxbandits.live.looks import Looks
from jaxbandits.live.noise import LEAST_FREEDOM, Noise, estimate_noise
from jaxbandits.live.tallies import Tallies, ratio

# A pair is starved below these parts of its best precision so far, and of that at equal shares.
_FALLEN, _TINY = 0.2, 0.02


class Interval(NamedTuple):
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Comparison(NamedTuple):
    """Each arm against one reference: tables of looks by arms by columns by runs."""

    lift: np.ndarray
    base: np.ndarray  # the reference's mean, with the same weights
    variance: np.ndarray  # of the lift
    base_variance: np.ndarray
    traffic: np.ndarray  # of the epochs in which both had units; 0 if they were never compared
    freedom: np.ndarray

    def overall(self, shares: np.ndarray) -> Self:
        """The first metric alone, over segments that have these shares."""
        weights = shares[:, None]

        def total(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return (table[:, :, : len(shares)] * weights).sum(axis=2, keepdims=True)

        traffic = ratio(total(self.traffic, weights), total(self.traffic > 0, weights))
        means = (total(table, weights) for table in self[:2])
        variances = (total(table, weights**2) for table in self[2:4])
        return type(self)(*means, *variances, traffic, self.freedom[:, :, :1])  # type: ignore[call-arg]

    def last(self) -> Self:
        return type(self)(*(table[-1:] for table in self))


@dataclass(frozen=True)
class Evidence:
    tallies: Tallies
    noise: Noise
    looks: Looks

    def against(self, reference: int) -> Comparison:
        """After each epoch. No weight depends on a result, or on a variance."""
        tallies, noise, other = self.tallies, self.noise, np.s_[:, reference : reference + 1]
        units, traffic = tallies.units, self.looks.traffic[:, None, None, None]
        pair = units + units[other]
        size = ratio(units * units[other], pair)
        traffic = _unless_starved(traffic, size)
        weight = np.sqrt(traffic * size)

        def so_far(table: np.ndarray) -> np.ndarray:
            return table.cumsum(axis=0) if len(table) else np.zeros((1, *table.shape[1:]))

        total = so_far(weight)
        own = so_far(ratio(weight**2 * noise.cells, units))
        base = so_far(ratio(weight**2 * noise.cells[other], units[other]))
        # A small arm that misses the rare large outcomes has a low mean and a low variance
        # together. So the variance is at least what it would be if the two arms were alike.
        alike = ratio(units * noise.cells + (units * noise.cells)[other], pair)
        variance = np.maximum(own + base, so_far(traffic * alike))
        # Where two arms never met, as little is known as if each had had one unit.
        unmet = total == 0
        return Comparison(
            ratio(so_far(weight * (tallies.means - tallies.means[other])), total),
            ratio(so_far(weight * tallies.means[other]), total) + unmet * tallies.levels,
            ratio(variance, total**2) + unmet * 2 * noise.pooled,
            ratio(base, total**2) + unmet * noise.pooled,
            so_far(traffic),
            noise.freedom[None, None],
        )

    def _critical(self, comparison: Comparison, risk: float) -> np.ndarray:
        z, freedom = self.looks.critical(comparison.traffic, risk), comparison.freedom
        known = (comparison.traffic > 0) & (freedom >= LEAST_FREEDOM)
        return np.where(known, student(np.where(known, z, 0), np.maximum(freedom, 1)), np.inf)

    def interval(self, comparison: Comparison, risk: float) -> Interval:
        """Each end is wrong, at any look, with a chance of `risk`."""
        margin = self._critical(comparison, risk) * np.sqrt(comparison.variance)
        estimate = np.where(comparison.traffic > 0, comparison.lift, np.nan)
        return Interval(estimate, comparison.lift - margin, comparison.lift + margin)

    def relative(self, comparison: Comparison, risk: float) -> Interval:
        """The lift as a part of the reference's mean, by Fieller's method."""
        lift, base, variance, base_variance, traffic, _ = comparison
        square = self._critical(comparison, risk) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            # The ends solve (lift - r |base|)² = square Var(lift - r |base|).
            a = base**2 - square * base_variance
            b = lift * np.abs(base) + square * base_variance * np.sign(base)
            reach = np.sqrt(b**2 - a * (lift**2 - square * variance))
            low, high = (np.where(a > 0, (b + end * reach) / a, end * np.inf) for end in (-1, 1))
            estimate = np.where((traffic > 0) & (base != 0), lift / np.abs(base), np.nan)
        return Interval(estimate, low, high)


def _unless_starved(traffic: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Each epoch's step for a pair: its traffic, or less if the pair had hardly any of that.

    A full step from a handful of units would be all noise. This one is known before its results,
    so the walk is the same, and only advances more slowly.
    """
    best_so_far = np.maximum.accumulate(ratio(size, traffic), axis=0)
    at_equal_shares = 1 / (2 * size.shape[1])
    return np.minimum(traffic, size / np.maximum(_FALLEN * best_so_far, _TINY * at_equal_shares))


def student(z: np.ndarray | float, freedom: np.ndarray | float) -> np.ndarray:
    """Student's quantile with the tail of the normal's `z`, by Fisher's expansion."""
    first, second = (z**2 + 1) / 4, (5 * z**4 + 16 * z**2 + 3) / 96
    return np.asarray(z * (1 + first / freedom + second / freedom**2))


def gather_evidence(design: Design, tallies: Tallies) -> Evidence:
    # All the runs of a rehearsal have the same traffic.
    traffic = tallies.traffic(bool(design.problem.segments))[:, :, 0].sum(axis=1)
    progress = design.batches(tallies.epochs).cumsum() / design.planned.sum()
    return Evidence(tallies, estimate_noise(tallies, design), Looks(traffic, progress))


def lift_risk(design: Design, groups: int = 1) -> float:
    """For one end of a lift's interval, so that those of all arms in all `groups` hold together."""
    return design.risk / (2 * (len(design.arms) - 1) * groups)

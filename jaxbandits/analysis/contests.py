"""Policies' means on the same instances, and how their errors move together.

With one instance the uncertainty is that of its runs, which are paired by their shared luck. With
several, each instance counts once, in its own unit, and the uncertainty is across instances.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxbandits.analysis.intervals import LEVEL, holm, t_chance, t_margin

# Some consecutive runs of a job: the first one's number, and their values.
Stretch = tuple[int, np.ndarray]
# Means this close differ by the rounding of their sums alone.
_ROUNDING = 1e-12
# A sweep's pairs of variants are tested so many at a time, which keeps them in the cache.
_PAIRS_AT_ONCE = 2**18


class Estimates(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def side_by_side(jobs: Sequence[Sequence[Stretch]]) -> np.ndarray:
    """A row for each job and a column for each run number, with NaN where a run is missing."""
    length = max((start + len(values) for job in jobs for start, values in job), default=0)
    table = np.full((len(jobs), length), np.nan)
    for row, job in zip(table, jobs, strict=True):
        for start, values in job:
            row[start : start + len(values)] = values
    return table


def _directions(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows whose products are the correlations of these rows' means; and the rows' deviations.

    Missing values count as independent.
    """
    scale = np.nanmax(np.abs(values), axis=1, keepdims=True, initial=1e-300)
    values, counts = values / scale, (~np.isnan(values)).sum(axis=1)
    values -= np.nansum(values, axis=1, keepdims=True) / np.maximum(counts, 1)[:, None]
    lengths = np.linalg.norm(np.nan_to_num(values, copy=False), axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        deviations = scale[:, 0] * lengths / np.sqrt(counts - 1)
        return np.nan_to_num(values / lengths[:, None], copy=False), deviations


@dataclass(frozen=True)
class Contest:
    """Arrays have an entry for each variant."""

    level: Estimates
    se: np.ndarray
    directions: np.ndarray
    count: np.ndarray  # of the independent values behind each mean
    # Means that are only lower bounds, and ones that are zero only because no error was seen.
    censored: np.ndarray
    blind: np.ndarray
    # Added to the error of a difference of rates, which would have none if no run disagreed.
    granularity: np.ndarray

    @classmethod
    def of(cls, cells: Mapping[str, np.ndarray], runs: Callable[[], np.ndarray]) -> "Contest":
        """`cells` are [variants, instances], and `runs` gives one instance's `side_by_side`."""
        means, censored = cells["mean"], np.asarray(cells["censored"].any(axis=1))
        mean, variants, instances = means.mean(axis=1), *means.shape
        if instances == 1:
            se, count, low, high = (cells[key][:, 0] for key in ("se", "runs", "low", "high"))
            directions = _directions(runs())[0] if variants > 1 else np.ones((1, 1))
        else:
            directions, deviation = _directions(means)
            se, count = deviation / np.sqrt(instances), np.full(variants, instances)
            low, high = mean - t_margin(count) * se, mean + t_margin(count) * se
            high = np.where(means.any(axis=1), high, cells["high"].mean(axis=1))
        low, high = np.where(cells["chance"].all(axis=1), np.clip([low, high], 0, 1), [low, high])
        blind = np.asarray(cells["blind"].all(axis=1))
        granularity = cells["rate"].all(axis=1) / cells["runs"].sum(axis=1)
        level = Estimates(mean, low, np.where(censored, np.inf, high))
        return cls(level, se, directions, count, censored, blind, granularity)

    def _error(self, others: int | slice, factor: np.ndarray | float = 1.0) -> np.ndarray:
        """The standard error of each mean less `factor` times another's, a row for each other."""
        own, other = self.se, factor * self.se[others, None]
        lack = 1 - np.sign(other) * (self.directions[others] @ self.directions.T)
        # Runs that are all the same leave no error, however the product was rounded.
        apart = np.sqrt(2 * np.where(lack < 1e-14, 0, lack))
        paired = np.hypot(own - np.abs(other), apart * np.sqrt(own) * np.sqrt(np.abs(other)))
        return np.hypot(paired, np.maximum(self.granularity, self.granularity[others, None]))

    def _gaps(self, others: int | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each mean less another's, and whether the truth may be far below that, or far above."""
        mean = self.level.value
        gap = mean - mean[others, None]
        gap[np.abs(gap) <= _ROUNDING * np.abs(mean[others, None])] = 0
        blind = self.blind | self.blind[others, None]
        return gap, blind | self.censored[others, None], blind | self.censored

    def differences(self, other: int) -> tuple[Estimates, np.ndarray]:
        """Each mean less the `other`'s, and its p-value."""
        (gap, open_below, open_above), error = self._gaps(other), self._error(other)
        count = np.minimum(self.count, self.count[other])
        margin = t_margin(count) * error
        low = np.where(open_below, -np.inf, gap - margin)
        high = np.where(open_above, np.inf, gap + margin)
        with np.errstate(invalid="ignore", divide="ignore"):
            chance = np.nan_to_num(t_chance(gap / error, count), nan=1.0)
        unknown = np.where(gap > 0, open_below, open_above)
        return Estimates(gap, low, high), np.where(unknown, 1, chance)

    def ratios(self, other: int) -> Estimates:
        """Each mean over the `other`'s, with the delta method's interval."""
        mean = self.level.value
        unknown = self.censored | self.blind | ((mean == 0) & (self.granularity > 0))
        divisor = mean[other] if mean[other] > 0 and not unknown[other] else np.nan
        ratio = np.where(unknown, np.nan, mean) / divisor
        count = np.minimum(self.count, self.count[other])
        margin = t_margin(count) * self._error(other, ratio) / divisor
        low = np.where(ratio < 0, ratio - margin, np.maximum(ratio - margin, 0))
        return Estimates(ratio, low, ratio + margin)

    def ranks(self) -> np.ndarray:
        """One more than the number of variants that are significantly better.

        P-values are slow, so only the pairs between Bonferroni's limit and the plain one get them.
        """
        size = len(self.count)
        tests, step = max(size * (size - 1) // 2, 1), max(_PAIRS_AT_ONCE // size, 1)
        plain, strict = t_margin(self.count), t_margin(self.count, LEVEL / tests)
        beaten, losers, chances = np.zeros(size, int), [], []
        for others in (slice(start, start + step) for start in range(0, size, step)):
            gap, open_below, _ = self._gaps(others)
            with np.errstate(invalid="ignore", divide="ignore"):
                score = np.where(open_below, 0, gap / self._error(others))
            sure = score > np.maximum(strict, strict[others, None])
            beaten += sure.sum(axis=0)
            winner, loser = np.nonzero((score > plain) & ~sure)
            count = np.minimum(self.count[others][winner], self.count[loser])
            losers.append(loser)
            chances.append(np.nan_to_num(t_chance(score[winner, loser], count), nan=1.0))
        rejected = holm(np.concatenate(chances), tests - beaten.sum())
        return 1 + beaten + np.bincount(np.concatenate(losers)[rejected], minlength=size)

"""Policies' means on the same instances, and how their errors move together.

With one instance the uncertainty is that of its runs, which are paired by their shared luck. With
several, each instance counts once, in its own unit, and the uncertainty is across instances.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxbandits.analysis.intervals import (
    LEVEL,
    holm,
    mean_interval,
    ratio_interval,
    skew_of,
    t_chance,
    t_margin,
)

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
    present = ~np.isnan(values)
    values, counts = np.where(present, values, 0.0), np.count_nonzero(present, axis=1)
    scale = np.abs(values).max(axis=1, initial=1e-300)
    with np.errstate(invalid="ignore", divide="ignore"):
        values /= scale[:, None]
        values -= (values.sum(axis=1) / np.maximum(counts, 1))[:, None]
        values *= present
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
        values /= lengths[:, None]
        values[~(lengths > 0)] = 0
        return values, scale * lengths / np.sqrt(counts - 1)


@dataclass(frozen=True)
class Contest:
    """Arrays have an entry for each variant."""

    level: Estimates
    se: np.ndarray
    directions: np.ndarray
    count: np.ndarray  # of the independent values behind each mean
    signed: np.ndarray  # whether a value can be negative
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
        signed = np.asarray((cells.get("signed", False) | (means < 0)).any(axis=1))
        if instances == 1:
            se, count, low, high = (cells[key][:, 0] for key in ("se", "runs", "low", "high"))
            directions = _directions(runs())[0] if variants > 1 else np.ones((1, 1))
        else:
            directions, deviation = _directions(means)
            se, count = deviation / np.sqrt(instances), np.full(variants, instances)
            low, high = mean_interval(mean, se, count, skew_of(directions), signed)
            high = np.where(means.any(axis=1), high, cells["high"].mean(axis=1))
        low, high = np.where(cells["chance"].all(axis=1), np.clip([low, high], 0, 1), [low, high])
        blind = np.asarray(cells["blind"].all(axis=1))
        granularity = cells["rate"].all(axis=1) / cells["runs"].sum(axis=1)
        level = Estimates(mean, low, np.where(censored, np.inf, high))
        return cls(level, se, directions, count, signed, censored, blind, granularity)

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
        """Each mean over the `other`'s, with the delta method's error and skew."""
        mean = self.level.value
        unknown = self.censored | self.blind | ((mean == 0) & (self.granularity > 0))
        divisor = mean[other] if mean[other] > 0 and not unknown[other] else np.nan
        ratio = np.where(unknown, np.nan, mean) / divisor
        count = np.minimum(self.count, self.count[other])
        error = self._error(other, ratio) / divisor
        parts = np.nan_to_num([self.se, ratio * self.se[other]])
        own, others = parts[..., None] / np.abs(parts).max(axis=0, initial=1e-300)[:, None]
        skew = skew_of(own * self.directions - others * self.directions[other])
        signed = self.signed | self.signed[other]
        return Estimates(ratio, *ratio_interval(ratio, error, count, skew, signed))

    def order(self) -> np.ndarray:
        """The variants by their means, with the censored ones last."""
        return np.lexsort((self.se, self.level.value, self.censored))

    def ranks(self) -> np.ndarray:
        """Down the `order`, each ties with those just above, unless one of them beats it.

        It then starts a new tie, whose rank is its place. So no test separates two of one rank.
        """
        places = np.argsort(order := self.order())
        ranks, start = np.empty(len(order), int), 0
        for place, winner in enumerate(self._last_winners(places)[order].tolist()):
            start = place if winner >= start else start
            ranks[order[place]] = start + 1
        return ranks

    def _last_winners(self, places: np.ndarray) -> np.ndarray:
        """For each variant, the last place of one that is significantly better, or -1.

        P-values are slow, so only the pairs between Bonferroni's limit and the plain one get them.
        """
        size = len(self.count)
        tests, step = max(size * (size - 1) // 2, 1), max(_PAIRS_AT_ONCE // size, 1)
        plain, strict = t_margin(self.count), t_margin(self.count, LEVEL / tests)
        last, close = np.full(size, -1), []
        for others in (slice(start, start + step) for start in range(0, size, step)):
            gap, open_below, _ = self._gaps(others)
            with np.errstate(invalid="ignore", divide="ignore"):
                score = np.where(open_below, 0, gap / self._error(others))
            sure = score > np.maximum(strict, strict[others, None])
            last = np.maximum(last, np.where(sure, places[others, None], -1).max(axis=0))
            tests -= sure.sum()
            winner, loser = np.nonzero((score > plain) & ~sure)
            count = np.minimum(self.count[others][winner], self.count[loser])
            chance = np.nan_to_num(t_chance(score[winner, loser], count), nan=1.0)
            close.append((places[others][winner], loser, chance))
        winners, losers, chances = map(np.concatenate, zip(*close, strict=True))
        rejected = holm(chances, tests)
        np.maximum.at(last, losers[rejected], winners[rejected])
        return last

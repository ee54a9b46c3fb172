"""Policies' means on the same instances, and how their errors move together.

With one instance the uncertainty is that of its runs, which are paired by their shared luck. With
several, each instance counts once, in its own unit, and the uncertainty is across instances.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxbandits.analysis.intervals import holm, t_chance, t_margin

# Some consecutive runs of a job: the first one's number, and their values.
Stretch = tuple[int, np.ndarray]
# Means this close differ by the rounding of their sums alone.
_ROUNDING = 1e-12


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


def _correlation(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows' means, counting missing values as independent; and the rows' deviations."""
    scale = np.nanmax(np.abs(values), axis=1, keepdims=True, initial=1e-300)
    values, counts = values / scale, (~np.isnan(values)).sum(axis=1)
    values -= np.nansum(values, axis=1, keepdims=True) / np.maximum(counts, 1)[:, None]
    products = np.nan_to_num(values, copy=False) @ values.T
    roots = np.sqrt(np.diag(products))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(products / np.outer(roots, roots)), scale[:, 0] * roots / np.sqrt(
            counts - 1
        )


@dataclass(frozen=True)
class Contest:
    """Arrays have an entry for each variant, or a row and a column for each."""

    level: Estimates
    se: np.ndarray
    correlation: np.ndarray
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
            correlation = _correlation(runs())[0] if variants > 1 else np.ones((1, 1))
        else:
            correlation, deviation = _correlation(means)
            se, count = deviation / np.sqrt(instances), np.full(variants, instances)
            low, high = mean - t_margin(count) * se, mean + t_margin(count) * se
            high = np.where(means.any(axis=1), high, cells["high"].mean(axis=1))
        low, high = np.where(cells["chance"].all(axis=1), np.clip([low, high], 0, 1), [low, high])
        blind = np.asarray(cells["blind"].all(axis=1))
        granularity = cells["rate"].all(axis=1) / cells["runs"].sum(axis=1)
        level = Estimates(mean, low, np.where(censored, np.inf, high))
        return cls(level, se, correlation, count, censored, blind, granularity)

    def _error(self, factor: np.ndarray | float) -> np.ndarray:
        """The standard error of each row's mean less `factor` times each column's."""
        own, other = np.broadcast_arrays(self.se[:, None], factor * self.se)
        apart = np.sqrt(2 * np.maximum(1 - np.sign(other) * self.correlation, 0))
        paired = np.hypot(own - np.abs(other), apart * np.sqrt(own) * np.sqrt(np.abs(other)))
        return np.hypot(paired, np.maximum.outer(self.granularity, self.granularity))

    def differences(self) -> tuple[Estimates, np.ndarray]:
        """Each row's mean less each column's, and its p-value."""
        mean, count = self.level.value, np.minimum.outer(self.count, self.count)
        gap, error = mean[:, None] - mean, self._error(1.0)
        gap[np.abs(gap) <= _ROUNDING * np.abs(mean)] = 0
        blind = self.blind[:, None] | self.blind
        open_above, open_below = self.censored[:, None] | blind, self.censored | blind
        margin = t_margin(count) * error
        low, high = (
            np.where(open_below, -np.inf, gap - margin),
            np.where(open_above, np.inf, gap + margin),
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            chance = np.nan_to_num(t_chance(gap / error, count), nan=1.0)
        return Estimates(gap, low, high), np.where(
            np.where(gap > 0, open_below, open_above), 1, chance
        )

    def ratios(self) -> Estimates:
        """Each row's mean over each column's, with the delta method's interval."""
        mean = self.level.value
        unknown = self.censored | self.blind | ((mean == 0) & (self.granularity > 0))
        divisor = np.where((mean > 0) & ~unknown, mean, np.nan)
        ratio = np.where(unknown, np.nan, mean)[:, None] / divisor
        count = np.minimum.outer(self.count, self.count)
        margin = t_margin(count) * self._error(ratio) / divisor
        return Estimates(
            ratio,
            np.where(ratio < 0, ratio - margin, np.maximum(ratio - margin, 0)),
            ratio + margin,
        )

    def ranks(self) -> np.ndarray:
        """One more than the number of variants that are significantly better."""
        (gap, _, _), chance = self.differences()
        pairs = np.triu_indices(len(gap), 1)
        significant = np.zeros(gap.shape, bool)
        significant[pairs] = holm(chance[pairs])
        return 1 + ((significant | significant.T) & (gap > 0)).sum(axis=1)

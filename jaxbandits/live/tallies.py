"""The results of a live test, as tables of epochs by arms by columns by runs.

The columns are the metrics or the segments. A real test is one run, and a rehearsal has many.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Tallies:
    assigned: np.ndarray
    units: np.ndarray  # those with results
    means: np.ndarray
    variance: np.ndarray  # of one unit, and 0 for fewer than two
    # How many times less the rows say than as many independent units would.
    dependence: float = 1.0

    @classmethod
    def empty(cls, epochs: int, arms: int, columns: int, runs: int = 1) -> Self:
        return cls(*np.zeros((4, epochs, arms, columns, runs)))  # type: ignore[arg-type]

    @property
    def tables(self) -> tuple[np.ndarray, ...]:
        return self.assigned, self.units, self.means, self.variance

    @property
    def epochs(self) -> int:
        return len(self.units)

    @property
    def runs(self) -> int:
        return self.units.shape[-1]

    @property
    def levels(self) -> np.ndarray:
        """Each column's mean over all the units, by runs."""
        return ratio((self.units * self.means).sum(axis=(0, 1)), self.units.sum(axis=(0, 1)))

    def __getitem__(self, index: slice | tuple[slice, ...]) -> Self:
        assigned, units, means, variance = (table[index] for table in self.tables)
        return replace(self, assigned=assigned, units=units, means=means, variance=variance)

    def run(self, number: int) -> Self:
        return self[:, :, :, number : number + 1]

    def as_known(self, epochs: int, delay: int) -> Self:
        """After so many epochs, the last `delay` of which still await their results."""
        past, arrived = self[:epochs], (np.arange(epochs) < epochs - delay)[:, None, None, None]
        units, means, variance = (table * arrived for table in past.tables[1:])
        return replace(past, units=units, means=means, variance=variance)

    def whole_periods(self, period: int | None) -> Self:
        """Those whose results are all in. Part of a week says nothing of its other days."""
        if not period:
            return self
        complete = (self.assigned == self.units).all(axis=(1, 2, 3)).cumprod().sum()
        return self[: complete // period * period]

    def traffic(self, segmented: bool) -> np.ndarray:
        """Epochs by arms by runs. A unit is in one segment, but may have every metric."""
        return self.assigned.sum(axis=2) if segmented else self.assigned.max(axis=2)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """The quotient, and 0 where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)

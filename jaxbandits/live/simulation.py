"""Whole tests in simulation, with every batch split by the rule of `plan`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxbandits.live.design import Design
from jaxbandits.live.rule import Advice, advise
from jaxbandits.live.tallies import Tallies, ratio

# From an epoch and its units to their means and variances, all arms by columns by runs.
Outcomes = Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Truth(NamedTuple):
    means: np.ndarray  # arms by columns
    sigma: np.ndarray
    rates: np.ndarray  # for each column, whether outcomes are 0 or 1; otherwise they are normal

    def outcomes(self, rng: np.random.Generator) -> Outcomes:
        means, sigma, rates = self.means[:, :, None], self.sigma[:, :, None], self.rates[:, None]

        def draw(_: int, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rate = ratio(rng.binomial(units, np.where(rates, means, 0)), units)
            mean = (units > 0) * means + ratio(sigma * rng.normal(size=units.shape), np.sqrt(units))
            variance = ratio(sigma**2 * rng.chisquare(np.maximum(units - 1, 1)), units - 1)
            return np.where(rates, rate, mean), np.where(rates, rate * (1 - rate), variance)

        return draw


def simulate(design: Design, outcomes: Outcomes, runs: int) -> Iterator[tuple[Tallies, Advice]]:
    """The results that are in after each epoch, and what the rule makes of them.

    A test that could stop goes on all the same, with the advice that `plan` then gives.
    """
    shape = (len(design.arms), len(design.columns), runs)
    epochs = len(design.planned) + design.options.extra_epochs
    tallies, advice = Tallies.empty(epochs, *shape), advise(design, Tallies.empty(0, *shape[:2]))
    for epoch in range(epochs):
        assert advice.units is not None
        units = np.broadcast_to(advice.units, shape)
        for table, row in zip(tallies.tables, (units, units, *outcomes(epoch, units)), strict=True):
            table[epoch] = row
        # The last look waits for all the results.
        known = tallies.as_known(epoch + 1, (design.problem.delay or 0) * (epoch + 1 < epochs))
        advice = advise(design, known)
        yield known, advice

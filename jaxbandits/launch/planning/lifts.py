"""Differences between arms, with intervals that hold at every look, whatever the allocation.

Two arms are compared within each epoch, so no level can favour either. Given the past, that
difference is unbiased and has a known variance, so the weighted errors add up to a martingale. The
intervals are its normal-mixture bound (Robbins, 1970). They rest on no prior and no model of drift.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.engine.policy import is_built_in
from jaxbandits.settings.batched.objectives import Guardrail, Personalised


class Interval(NamedTuple):
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """Tables of the epochs so far by arms and columns, and any further axes for many runs."""

    units: np.ndarray
    means: np.ndarray
    variance: np.ndarray
    epochs: int  # in the whole design
    drifting: bool
    segment_shares: np.ndarray
    rough: tuple[int, ...] = ()  # the columns whose variance is too little known for a bound

    def lifts(self, reference: int, column: int | None, risk: float) -> Interval:
        """Each arm less `reference`, in a column or over all segments, wrong with chance `risk`.

        Under drift this is of the plain average over the epochs in which both arms had units.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            means, noise = self.means, self.variance / self.units
            if column is None and len(self.segment_shares):
                means = np.einsum("tas...,s->ta...", means, self.segment_shares)
                noise = np.einsum("tas...,s->ta...", noise, self.segment_shares**2)
            else:
                means, noise = means[:, :, column or 0], noise[:, :, column or 0]
            difference, noise = means - means[:, [reference]], noise + noise[:, [reference]]
            both = np.isfinite(noise)
            weight = both * 1.0 if self.drifting else 1 / noise
            steps = np.where(both, weight**2 * noise, 0)
            # The bound must be tuned in advance: to half the experiment, going by its first step.
            first = np.where(both & (both.cumsum(axis=0) == 1), steps, 0).sum(axis=0)
            level = -2 * np.log(risk)
            tuning = first * (self.epochs + 1) / 2 / (level + np.log1p(level))
            spread = steps.sum(axis=0) + tuning
            margin = np.sqrt(spread * (np.log(spread / tuning) + level)) / weight.sum(axis=0)
            estimate = (weight * difference).sum(axis=0) / weight.sum(axis=0)
        compared = both.any(axis=0) & ((column or 0) not in self.rough)
        low, high = (np.where(compared, estimate + s * margin, s * np.inf) for s in (-1, 1))
        for table in (estimate, low, high):
            table[reference] = 0
        return Interval(estimate, low, high)


def is_settled(
    evidence: Evidence, objective: Any, decision: np.ndarray, risk: float, indifference: float
) -> bool:
    """Whether the evidence shows `decision` to be right, to within `indifference`.

    A wrong decision needs one of the intervals about the truly best arms to fail, and `risk` is
    shared among those.
    """
    arms = evidence.units.shape[1]

    def beaten(arm: int, column: int | None, comparisons: int) -> np.ndarray:
        return evidence.lifts(arm, column, risk / comparisons).high < indifference

    if not is_built_in(objective):
        return False
    if isinstance(objective, Personalised):
        comparisons = (arms - 1) * decision.shape[1]
        return all(
            (beaten(int(flags.argmax()), segment, comparisons) | flags).all()
            for segment, flags in enumerate(decision.T)
        )
    if isinstance(objective, Guardrail):
        chosen, comparisons = int(decision.argmax()), 2 * (arms - 1)
        _, low, high = evidence.lifts(objective.control, objective.metric, risk / comparisons)
        worst, best = (-high, -low) if objective.lower_is_better else (low, high)
        out = beaten(chosen, None, comparisons) | (best < -objective.tolerance)
        return bool(worst[chosen] >= -objective.tolerance and (out | decision).all())
    comparisons = objective.k * (arms - objective.k)
    return all(
        (beaten(int(arm), None, comparisons) | decision).all() for arm in decision.nonzero()[0]
    )

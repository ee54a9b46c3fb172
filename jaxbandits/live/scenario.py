"""The truth that a rehearsal assumes: a level, its noise, and the effect that the user names."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from jaxbandits.errors import InputError
from jaxbandits.live.design import Design
from jaxbandits.live.noise import estimate_noise
from jaxbandits.live.simulation import Truth
from jaxbandits.live.tallies import Tallies
from jaxbandits.validation import LARGEST

# A number, or text such as "5%".
Effect = float | str

_ASK = "give `baseline`, the control's mean, or a pilot's data"


@dataclass(frozen=True)
class Scenario:
    design: Design
    truth: Truth  # with all arms alike
    has_unit: bool  # otherwise effects are in standard deviations of one unit

    @property
    def _levels(self) -> np.ndarray:
        """Of the first metric, in each segment."""
        return self.truth.means[0, : len(self.design.first_metric)]

    @property
    def level(self) -> float:
        return float(self._levels @ self.design.first_metric)

    @property
    def largest_effect(self) -> float:
        room = 1 - self._levels if self.design.sign > 0 else self._levels
        # If this much is not proven, something else is in the way, such as a guardrail.
        return min(float(room.min()) if self.truth.rates[0] else np.inf, 20 * self.rough_guess())

    def rough_guess(self) -> float:
        """Of the smallest detectable effect."""
        error = self.truth.sigma[:, 0].mean() * np.sqrt(
            2 * len(self.design.arms) / self.design.planned.sum()
        )
        return float(3.5 * error)

    def lone_winner(self, effect: float) -> Truth:
        """The last arm that is not the control, or for `top_k` the last k, are so much better."""
        design, lifts = self.design, np.zeros(len(self.design.arms))
        order = sorted((~design.retired).nonzero()[0], key=lambda arm: arm != design.names.control)
        lifts[order[-design.objective.k :]] = design.sign * effect
        return self._with(lifts)

    def named(self, effect: Effect | Mapping[str, Effect]) -> Truth:
        if not isinstance(effect, Mapping):
            if (size := self._absolute(effect)) < 0:
                raise InputError(
                    "effect: is by how much the winner is better, so it has no sign; to give "
                    'lifts, name their arms, as in --effect "B=-5%"'
                )
            return self.lone_winner(size)
        lifts = np.zeros(len(self.design.arms))
        for name, lift in effect.items():
            lifts[self.design.names.arm(name, "effect")] = self._absolute(lift)
        return self._with(lifts)

    def _absolute(self, effect: Effect) -> float:
        text = str(effect).strip()
        try:
            size = float(text.removesuffix("%"))
        except ValueError:
            size = np.nan
        if not abs(size) <= LARGEST:
            raise InputError(f"effect: should be a number, or a percentage like 5%, not {text!r}")
        if text.endswith("%") and not self.level:
            raise InputError(f"effect: a percentage needs a level; {_ASK}")
        return size * abs(self.level) / 100 if text.endswith("%") else size

    def _with(self, lifts: np.ndarray) -> Truth:
        means = self.truth.means.copy()
        means[:, : len(self._levels)] += lifts[:, None]
        if (np.abs(means[:, self.truth.rates] - 0.5) > 0.5 + 1e-12).any():
            raise InputError(
                f"effect: takes the rate of {self.level:g} out of 0 to 1; for a part of it, write "
                "a percentage, like 5%"
            )
        return self.truth._replace(means=np.where(self.truth.rates, np.clip(means, 0, 1), means))

    def in_words(self, effect: float) -> str:
        if not np.isfinite(effect):
            return "out of reach"
        if not self.has_unit:
            return f"{effect:.3g} standard deviations"
        return f"{effect:.3g}" + (f" ({effect / abs(self.level):.1%})" if self.level else "")


def read_scenario(design: Design, pilot: Tallies, baseline: float | None) -> Scenario:
    """The level is `baseline`, or else the pilot's, or else the prior's."""
    problem, first = design.problem, slice(len(design.first_metric))
    if baseline is not None and not (
        isinstance(baseline, int | float) and abs(baseline) <= LARGEST
    ):
        raise InputError(f"baseline: should be a number, not {baseline!r}")
    levels, piloted = pilot.levels[:, 0], bool(pilot.units.any())
    if not piloted and problem.priors:
        levels = levels + problem.prior_table("mean", len(design.arms))[design.names.control]
        levels = special.expit(levels) if design.logistic else levels
    if baseline is not None:
        levels[first] += baseline - levels[first] @ design.first_metric
    if not piloted and (design.logistic or (design.sigma is None and baseline is not None)):
        if problem.metric_count > 1 or not 0 < levels[0] < 1:
            fix = _ASK if design.logistic else "give problem.sigma, or a pilot's data"
            raise InputError(f"a rehearsal needs a rate from 0 to 1, or the noise; {fix}")
        sigma = np.tile(np.sqrt(levels * (1 - levels)), (len(design.arms), 1))
        rates, known = np.ones(len(levels), bool), True
    else:
        noise = estimate_noise(pilot, design)
        sigma, known = np.sqrt(noise.arms[..., 0]), noise.known
        rates = np.broadcast_to(noise.rates, len(levels))
    return Scenario(design, Truth(np.tile(levels, (len(design.arms), 1)), sigma, rates), known)

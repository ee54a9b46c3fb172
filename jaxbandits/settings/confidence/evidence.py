"""What the data so far say about the question: the leading answer, and how firm it is."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jaxbandits.arms.padding import HOPELESS, is_real
from jaxbandits.arms.stats import ArmStats
from jaxbandits.engine.episode import Either
from jaxbandits.kernels.arrays import materialise
from jaxbandits.settings.confidence import thresholds
from jaxbandits.settings.confidence.alternatives import Alternatives, Cases
from jaxbandits.settings.confidence.closest import nonparametric
from jaxbandits.settings.confidence.question import EACH, Answer, Means, Question, marked


class Test(eqx.Module):
    """The likelihood-ratio test that an experiment stops by."""

    question: Question
    threshold: thresholds.ThresholdName
    base_level: Float[Either, ""]
    # Whether to measure by K_inf of the rewards' histograms, not by the family's divergence.
    nonparametric: bool
    # The true oracle weights, for policies that say in their name that they use them.
    oracle_weights: Float[Either, " arms"] | None


def nonparametric_alternatives(
    support: Array, laws: Array, means: Means, weights: Means, best: Answer, margin: Any
) -> Alternatives:
    sides = nonparametric(support, laws, weights, EACH, marked(best), margin)
    return Alternatives(weights, Cases(sides, ~best & is_real(means)))


class Evidence:
    """Each part is computed if and when a policy or the test asks for it."""

    def __init__(self, test: Test, arms: ArmStats, ties: Array):
        self.test, self.question, self.arms = test, test.question, arms
        if test.nonparametric:
            support, laws = arms.law()
            self.means = materialise(arms.masked((support * laws).sum(axis=0), HOPELESS))
        else:
            self.means = materialise(arms.mean)
        self.answer: Answer = self.question.leading(self.means, ties)

    def alternatives(self, weights: Means, answer: Answer | None = None) -> Alternatives:
        answer = self.answer if answer is None else answer
        if self.test.nonparametric:
            margin = self.question.margin  # type: ignore[attr-defined]
            return nonparametric_alternatives(*self.arms.law(), self.means, weights, answer, margin)
        return self.question.alternatives(self.arms.family, self.means, weights, answer)

    @functools.cached_property
    def at_counts(self) -> Alternatives:
        """Its least cost is the generalised likelihood ratio."""
        return self.alternatives(self.arms.count)

    @functools.cached_property
    def level(self) -> Array:
        return materialise(
            thresholds.level(self.test.threshold, self.test.base_level, self.arms.time)
        )

    @functools.cached_property
    def readings(self) -> list[thresholds.Reading]:
        found = thresholds.readings(self.test.threshold, self.arms, self.test.nonparametric)
        return jax.tree.map(materialise, found)

    @property
    def enough(self) -> Bool[Array, ""]:
        margins = []
        for weights, penalty in self.readings:
            cases = self.at_counts if weights is None else self.alternatives(weights)
            margins.append(
                cases.costs - self.level - (0 if penalty is None else cases.over_arms(penalty))
            )
        if len(margins) == 1:
            return margins[0].min(axis=0) > 0
        return materialise(functools.reduce(jnp.add, map(jnp.exp, margins))).min(axis=0) > len(
            margins
        )

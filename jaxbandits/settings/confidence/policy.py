"""The base of sampling rules for a fixed confidence."""

import abc
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jaxbandits.engine.policy import Policy
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.confidence.evidence import Evidence


class SamplingRule(Policy):
    """Chooses which arm to pull, after each has been pulled once, until the test stops."""

    needs: ClassVar[tuple[str, ...]] = ()
    keeps: ClassVar[tuple[str, ...]] = ()
    # Whether it serves only `best_arm`, `epsilon_best` and `top_m`.
    ranks: ClassVar[bool] = False
    # Whether it serves only the cost-aware setting.
    uses_costs: ClassVar[bool] = False

    def start(self, evidence: Evidence) -> Any:
        """The rule's own state at first. Only the shapes of `evidence` mean anything yet."""
        return ()

    @abc.abstractmethod
    def choose(self, state: Any, evidence: Evidence, rng: Stream) -> tuple[Array, Any]:
        """An arm's number or a score for each arm, and the new state."""

    def stops(self, state: Any, evidence: Evidence) -> Array:
        return evidence.enough


def with_forced_exploration(evidence: Evidence, scores: Array) -> Array:
    """`scores`, unless an arm has fewer than sqrt(t) - K / 2 pulls: then the least pulled."""
    arms = evidence.arms
    count = arms.masked(arms.count, jnp.inf)
    starved = count.min(axis=0) < jnp.sqrt(arms.time) - arms.size / 2
    return jnp.where(starved, -count, scores)

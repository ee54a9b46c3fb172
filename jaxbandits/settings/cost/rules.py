"""What a rule may know of the costs, and the rules that belong to this setting alone."""

from collections.abc import Callable
from typing import Annotated, Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from pydantic import Field

from jaxbandits.arms.padding import is_real
from jaxbandits.engine.episode import Either
from jaxbandits.kernels.layout import each_run
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.confidence.evidence import Evidence, Test
from jaxbandits.settings.confidence.policies import top_two, tracking
from jaxbandits.settings.confidence.policy import SamplingRule
from jaxbandits.settings.confidence.question import Means

_LEAST_COST = 1e-20


class CostTest(Test):
    # Each arm's cost, apart from its gap if `with_gaps`; or else a function of the user's means.
    fixed: Float[Either, " arms"]
    with_gaps: bool
    function: Callable[[Array], Array] | None
    real: int | None  # the number of means that the function takes
    origin: Float[Either, ""]
    unit: Float[Either, ""]
    oracle_beta: Float[Either, ""] | None

    def within(self, means: Means) -> Float[Array, " arms"]:
        """A unit's costs during the experiment if these were the means, up to a common factor."""
        # A spare arm is hopelessly far behind, and must not set the scale.
        gaps = jnp.where(is_real(means), means.max(axis=0) - means, 0)
        costs = self.fixed + (gaps if self.with_gaps else 0)
        if function := self.function:

            def one_run(means: Array) -> Array:
                return jnp.broadcast_to(jnp.asarray(function(means), means.dtype), means.shape)

            own = self.origin + self.unit * means[: self.real]
            costs = one_run(own) if means.ndim == 1 else each_run(one_run, own)
            costs = costs[np.minimum(np.arange(len(means)), len(own) - 1)]
            # Estimates may stray to where the function means nothing, such as a mean of 0.
            costs = jnp.where(jnp.isfinite(costs).all(axis=0) & (costs > 0).all(axis=0), costs, 1)
        return jnp.maximum(costs / costs.max(axis=0), _LEAST_COST)


class CostAwareTTTS(SamplingRule):
    """Top-two Thompson sampling that finds beta as it goes.

    Each of the two arms is pulled in proportion to its part of their evidence over its cost.
    """

    needs = ("posterior_draw",)
    uses_costs = True

    def choose(self, state: Any, evidence: Evidence, rng: Stream) -> tuple[Array, Any]:
        duel = top_two.TTTS().duel(evidence, rng)
        costs = evidence.test.within(evidence.means)  # type: ignore[attr-defined]
        return duel.toss(duel.leaders_share(evidence.arms.count, costs), rng), state


class OracleTTTS(SamplingRule):
    """Top-two Thompson sampling at the beta that is best for the true means."""

    needs = ("posterior_draw",)
    uses_costs = True

    def choose(self, state: Any, evidence: Evidence, rng: Stream) -> tuple[Array, Any]:
        beta = evidence.test.oracle_beta  # type: ignore[attr-defined]
        return top_two.TTTS().duel(evidence, rng).toss(beta, rng), state


class Thompson(SamplingRule):
    """Pulls the arm with the highest draw from the posterior. It seldom gathers enough to stop."""

    needs = ("posterior_draw",)

    def choose(self, state: Any, evidence: Evidence, rng: Stream) -> tuple[Array, Any]:
        return top_two.posterior_draw(evidence, rng), state


class ExploreThenCommit(tracking.Uniform):
    """Pulls the arms in whole rounds: until the test stops, or as many as `rounds` if given."""

    uses_costs = True
    # Held as a float, so that a sweep compiles once.
    rounds: Annotated[int, Field(ge=1, le=2**24)] | None = eqx.field(
        default=None, converter=lambda rounds: rounds and float(rounds)
    )

    def stops(self, state: Any, evidence: Evidence) -> Array:
        done = evidence.arms.count[0]
        return (state == 0) & (evidence.enough if self.rounds is None else done >= self.rounds)


POLICIES: dict[str, type[SamplingRule]] = {
    "uniform": tracking.Uniform,
    "explore_then_commit": ExploreThenCommit,
    "thompson": Thompson,
    "track_and_stop": tracking.TrackAndStop,
    "eb_tci": top_two.EBTCI,
    "ttts": top_two.TTTS,
    "cost_aware_ttts": CostAwareTTTS,
    "oracle_ttts": OracleTTTS,
}

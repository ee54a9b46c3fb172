"""What the experimenter knows between two epochs."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxbandits.kernels.arrays import positions


class Experiment(eqx.Module):
    """The design and the data so far. Rows from `epoch` on have no units yet."""

    epoch: Int[Array, ""]
    batches: Int[Array, " epochs"]
    units: Float[Array, "epochs arms"]
    means: Float[Array, "epochs arms"]
    # Of one unit's reward. Rows from `epoch` on hold the best present guess.
    variance: Float[Array, "epochs arms"]
    prior_mean: Float[Array, " arms"] | None
    prior_sd: Float[Array, " arms"] | None
    # Whether rewards are 0 or 1.
    binary: bool = eqx.field(static=True, default=False)

    @property
    def epochs(self) -> int:
        return self.units.shape[0]

    @property
    def arms(self) -> int:
        return self.units.shape[1]

    @property
    def batch(self) -> Int[Array, ""]:
        """The size of the coming batch."""
        return self.batches[self.epoch]

    @property
    def remaining(self) -> Bool[Array, " epochs"]:
        return positions(self.batches) >= self.epoch

    def average(self) -> tuple[Float[Array, " arms"], Float[Array, " arms"]]:
        """Each arm's plain average of its epoch means, and that average's variance.

        An arm without data has -inf and inf.
        """
        seen = self.units > 0
        count = seen.sum(axis=0)
        total = jnp.where(seen, self.means, 0).sum(axis=0)
        variance = jnp.where(seen, self.variance / self.units, 0).sum(axis=0)
        return (
            jnp.where(count > 0, total / count, -jnp.inf),
            jnp.where(count > 0, variance / count**2, jnp.inf),
        )


def bernoulli_variance(units: Array, means: Array, guess: Array | float) -> Float[Array, " arms"]:
    """Each arm's estimated variance, never zero.

    An arm's rate is pulled towards the pooled one by about four of the rarer outcome, so an arm
    with no successes yet does not look certain. `guess` is the rate expected before any data.
    """
    count = units.sum(axis=0)
    successes, failures = (units * means).sum(axis=0), (units * (1 - means)).sum(axis=0)
    total = count.sum(axis=0) + 1
    up, down = (successes.sum(axis=0) + guess) / total, (failures.sum(axis=0) + 1 - guess) / total
    weight = 4 / jnp.minimum(up, down)
    return (
        (successes + weight * up) / (count + weight) * (failures + weight * down) / (count + weight)
    )

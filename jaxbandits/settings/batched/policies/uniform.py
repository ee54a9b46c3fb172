"""Policies that do not adapt."""

from jax import Array

from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.batched.beliefs import Belief
from jaxbandits.settings.batched.experiment import Experiment
from jaxbandits.settings.batched.policy import BatchedPolicy, BayesianPolicy
from jaxbandits.settings.batched.rounding import first_turn, in_turn


class Uniform(BatchedPolicy):
    """The plain A/B test: equal shares, and the best average of the epoch means is deployed."""

    def start(self, data: Experiment, rng: Stream) -> Array:
        return first_turn(rng)

    def allocate(self, state: Array, data: Experiment, rng: Stream) -> tuple[Array, Array]:
        return in_turn(data.all_arms, data.batch, state)


class EqualShares(BayesianPolicy):
    """Equal shares with the model's decision: what the model gains without adapting."""

    def remember(self, data: Experiment, rng: Stream) -> Array:
        return first_turn(rng)

    def split(
        self, belief: Belief, memory: Array, data: Experiment, rng: Stream
    ) -> tuple[Array, Array]:
        return in_turn(data.all_arms, data.batch, memory)

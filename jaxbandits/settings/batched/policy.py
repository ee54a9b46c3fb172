"""The bases of batched policies."""

import abc
from typing import Any, NamedTuple

from jax import Array
from jaxtyping import Float, Shaped

from jaxbandits.engine.policy import Policy
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.batched.beliefs import Belief, posterior_of, updated
from jaxbandits.settings.batched.experiment import Experiment
from jaxbandits.settings.batched.model import TimeEffects


class BatchedPolicy(Policy):
    """Splits each batch among the arms, and names one arm at the end."""

    def start(self, data: Experiment, rng: Stream) -> Any:
        """The policy's own state before the first epoch."""
        return ()

    @abc.abstractmethod
    def allocate(
        self, state: Any, data: Experiment, rng: Stream
    ) -> tuple[Shaped[Array, " arms"], Any]:
        """The coming batch's split, and the new state.

        Floats are weights, which the engine rounds to whole units. Integers are the units.
        With segments, weights may have a column for each. Constraints are imposed afterwards.
        """

    def observe(self, state: Any, data: Experiment) -> Any:
        """The state once an epoch's results are in `data`."""
        return state

    def recommend(self, state: Any, data: Experiment) -> Float[Array, " arms"]:
        """A score for each arm. The highest is deployed."""
        if data.goal is None:
            return data.average()[0]
        return data.goal.objective.scores((data.cells or data).average()[0], None, data.goal)


class Knowledge(NamedTuple):
    scales: Any
    belief: Belief
    memory: Any


class BayesianPolicy(BatchedPolicy):
    """Keeps a posterior of the arms' values, and deploys the arm with the best posterior mean."""

    time_effects: TimeEffects = "per_arm"

    def remember(self, data: Experiment, rng: Stream) -> Any:
        """What the policy carries between epochs besides the posterior, at the start."""
        return ()

    @abc.abstractmethod
    def split(
        self, belief: Belief, memory: Any, data: Experiment, rng: Stream
    ) -> tuple[Array, Any]:
        """As `allocate`, from the posterior."""

    def start(self, data: Experiment, rng: Stream) -> Knowledge:
        return Knowledge(*updated(self.time_effects, None, data), self.remember(data, rng))

    def allocate(self, state: Knowledge, data: Experiment, rng: Stream) -> tuple[Array, Knowledge]:
        weights, memory = self.split(state.belief, state.memory, data, rng)
        return weights, state._replace(memory=memory)

    def observe(self, state: Knowledge, data: Experiment) -> Knowledge:
        return Knowledge(*updated(self.time_effects, state.scales, data), state.memory)

    def recommend(self, state: Knowledge, data: Experiment) -> Float[Array, " arms"]:
        if data.goal is None:
            return state.belief.values().mean
        now = posterior_of(state.belief.values(), data)
        return data.goal.objective.scores(now.mean, now, data.goal)

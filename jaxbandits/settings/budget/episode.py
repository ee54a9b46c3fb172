"""One run of a policy that chooses pull by pull, until the budget is spent."""

from jax import Array

from jaxbandits.engine.episode import Episode
from jaxbandits.engine.policy import call
from jaxbandits.engine.pulls import Bandit, Position, named_arm
from jaxbandits.kernels.streams import Stream


class AdaptiveEpisode(Episode):
    bandit: Bandit

    def start(self) -> Position:
        return self.bandit.start()

    def step(self, state: Position) -> Position:
        return self.bandit.towards(self.bandit.horizon, state)

    def done(self, state: Position) -> Array:
        return state.time >= self.bandit.horizon

    def progress(self, state: Position) -> Array:
        return state.time / self.bandit.horizon

    def result(self, state: Position) -> dict[str, Array]:
        bandit, policy = self.bandit, self.bandit.policy
        named = call(
            policy, type(policy).recommend, state.policy, bandit.known(state.tally, state.time)
        )
        choice = named_arm(
            named, bandit.arms, Stream(bandit.policy_key, state.time).bits(), bandit.real
        )
        state = state._replace(faulty=state.faulty | bandit.lacks(choice))
        return state.result() | {"choice": choice}

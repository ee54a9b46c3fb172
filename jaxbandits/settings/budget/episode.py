"""One run of a policy that chooses pull by pull, until the budget is spent."""

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.engine.episode import Episode
from jaxbandits.engine.policy import call
from jaxbandits.engine.pulls import PULLS_PER_STEP, Bandit, Position, named_arm
from jaxbandits.kernels.streams import Stream


class AdaptiveEpisode(Episode):
    bandit: Bandit

    def start(self) -> Position:
        return self.bandit.start()

    def step(self, state: Position) -> Position:
        until = state.time + jnp.minimum(self.bandit.horizon - state.time, PULLS_PER_STEP)
        state = lax.while_loop(
            lambda at: at.time < until, lambda at: self.bandit.pull(at)[0], state
        )
        return state._replace(tally=state.tally.settle())

    def done(self, state: Position) -> Array:
        return state.time >= self.bandit.horizon

    def result(self, state: Position) -> dict[str, Array]:
        bandit, policy = self.bandit, self.bandit.policy
        named = call(
            policy, type(policy).recommend, state.policy, bandit.known(state.tally, state.time)
        )
        choice = named_arm(
            named, bandit.arms, Stream(bandit.policy_key, state.time).bits(), bandit.real
        )
        faulty = state.faulty | ~jnp.isfinite(state.tally.rewards.value).all(axis=0)
        faulty |= (choice < 0) | (choice >= bandit.size)
        return {"pulls": state.tally.pulls, "choice": choice, "faulty": faulty}

"""One run up to the horizon, with its regret noted at set times."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxbandits.engine.episode import Either, Episode
from jaxbandits.engine.pulls import PULLS_PER_STEP, Bandit, Position
from jaxbandits.kernels.tables import Table


class Trace(NamedTuple):
    arms: Int[Array, "pulls lanes"]
    rewards: Float[Array, "pulls lanes"]


class State(NamedTuple):
    position: Position
    point: Int[Array, ""]
    curve: Float[Array, "points lanes"]
    trace: Trace | None


class RegretEpisode(Episode):
    bandit: Bandit
    gaps: Float[Either, "arms lanes"]
    # The times of the curve, padded with the horizon so that most horizons share one shape.
    times: Table
    traced_pulls: int

    def start(self) -> State:
        lanes = self.gaps.shape[1]
        blank = jnp.zeros((self.traced_pulls, lanes))
        trace = Trace(blank.astype(jnp.int32), blank) if self.traced_pulls else None
        return State(
            self.bandit.start(), jnp.int32(0), jnp.zeros((len(self.times.values), lanes)), trace
        )

    def step(self, state: State) -> State:
        def pull(loop: tuple[Position, Trace | None]) -> tuple[Position, Trace | None]:
            before, trace = loop
            after, arm, reward = self.bandit.pull(before)
            if trace:
                trace = Trace(
                    trace.arms.at[before.time].set(arm), trace.rewards.at[before.time].set(reward)
                )
            return after, trace

        point = self.times.values[state.point]
        until = jnp.minimum(point, state.position.time + PULLS_PER_STEP)
        position, trace = lax.while_loop(
            lambda loop: loop[0].time < until, pull, (state.position, state.trace)
        )
        regret = (position.tally.pulls * self.gaps).sum(axis=0)
        return State(
            position._replace(tally=position.tally.settle()),
            state.point + (until == point),
            state.curve.at[state.point].set(regret),
            trace,
        )

    def done(self, state: State) -> Array:
        return state.position.time >= self.bandit.horizon

    def result(self, state: State) -> dict[str, Array]:
        tally = state.position.tally
        faulty = state.position.faulty | ~jnp.isfinite(tally.rewards.value).all(axis=0)
        result = {"pulls": tally.pulls, "curve": state.curve, "faulty": faulty}
        return result | (state.trace._asdict() if state.trace else {})

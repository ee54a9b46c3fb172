"""One run up to the horizon, with its regret noted at set times."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxbandits.engine.episode import Either, Episode
from jaxbandits.engine.pulls import Bandit, Position
from jaxbandits.kernels.tables import Table


class State(NamedTuple):
    position: Position
    point: Int[Array, ""]
    curve: Float[Array, "points lanes"]


class RegretEpisode(Episode):
    bandit: Bandit
    gaps: Float[Either, "arms lanes"]
    # The times of the curve, padded with the horizon so that most horizons share one shape.
    times: Table

    def start(self) -> State:
        curve = jnp.zeros((len(self.times.values), self.gaps.shape[1]))
        return State(self.bandit.start(), jnp.int32(0), curve)

    def step(self, state: State) -> State:
        time = self.times.values[state.point]
        position = self.bandit.towards(time, state.position)
        curve = state.curve.at[state.point].set((position.tally.pulls * self.gaps).sum(axis=0))
        return State(position, state.point + (position.time == time), curve)

    def done(self, state: State) -> Array:
        return state.position.time >= self.bandit.horizon

    def progress(self, state: State) -> Array:
        return state.position.time / self.bandit.horizon

    def result(self, state: State) -> dict[str, Array]:
        return state.position.result() | {"curve": state.curve}

"""Successive elimination between batches."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri
from pydantic import Field

from jaxbandits.kernels.arrays import materialise
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.batched.experiment import Experiment
from jaxbandits.settings.batched.policy import BatchedPolicy
from jaxbandits.settings.batched.rounding import first_turn, in_turn


class Survivors(NamedTuple):
    active: Array
    turn: Array


class SuccessiveElimination(BatchedPolicy):
    """Equal shares among the arms that no other has beaten significantly.

    After each epoch an arm is tested against the leader, one-sided, at level
    delta / ((arms - 1) epochs). Without drift, the best arm survives with probability 1 - delta.
    """

    delta: Annotated[float, Field(ge=1e-20, lt=1)] = 0.05

    def start(self, data: Experiment, rng: Stream) -> Survivors:
        return Survivors(jnp.ones_like(data.units[0], bool), first_turn(rng))

    def allocate(self, state: Survivors, data: Experiment, rng: Stream) -> tuple[Array, Survivors]:
        units, turn = in_turn(state.active, data.batch, state.turn)
        return units, Survivors(state.active, turn)

    def observe(self, state: Survivors, data: Experiment) -> Survivors:
        mean, variance = data.average()
        scores = materialise(jnp.where(state.active, mean, -jnp.inf))
        top = scores.max(axis=0)
        leader_variance = jnp.where(scores == top, variance, 0).max(axis=0)
        critical = -ndtri(self.delta / (max(data.arms - 1, 1) * data.epochs))
        beaten = top - scores > jnp.maximum(critical, 0) * jnp.sqrt(variance + leader_variance)
        return Survivors(state.active & ~beaten, state.turn)

    def recommend(self, state: Survivors, data: Experiment) -> Array:
        return jnp.where(state.active, data.average()[0], -jnp.inf)

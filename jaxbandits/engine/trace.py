"""Every pull's arm and reward, for runs that are asked to keep them."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int


class Trace(NamedTuple):
    """Pulls that were not made have the arm -1."""

    arms: Int[Array, "pulls lanes"]
    rewards: Float[Array, "pulls lanes"]

    @classmethod
    def blank(cls, pulls: int, lanes: int) -> "Trace | None":
        return cls(jnp.full((pulls, lanes), -1), jnp.zeros((pulls, lanes))) if pulls else None

    def noted(self, time: Array, arm: Array, reward: Array) -> "Trace":
        """`time` is one for all lanes, or has them on its last axis. Past the end is not noted."""
        place = (time, jnp.arange(self.arms.shape[1])) if time.ndim else time
        return Trace(
            self.arms.at[place].set(arm, mode="drop"),
            self.rewards.at[place].set(reward, mode="drop"),
        )


def traced(trace: Trace | None) -> dict[str, Array]:
    return trace._asdict() if trace else {}

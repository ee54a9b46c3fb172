"""The base of rested policies, and what they know."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxbandits.engine.policy import Policy
from jaxbandits.kernels.streams import Stream


def window_length(pulls: Array) -> Array:
    return jnp.maximum(pulls // 4, 1)


class Learners(eqx.Module):
    """All that a policy may know of the arms. Arrays have them on axis 0."""

    pulls: Int[Array, " arms"]
    last: Float[Array, " arms"]  # the latest loss; 0 before the first
    # The sums of the losses in the last quarter of the pulls, and in the quarter before it.
    windows: tuple[Array, Array] | None
    sigma: Float[Array, " arms"]
    rho: Float[Array, ""] | None
    time: Int[Array, ""]
    horizon: Int[Array, ""]
    # Given only to a policy that says `oracle` in its name.
    best_arm: Int[Array, ""] | None
    # How many of the arms are not spare ones, which users' policies never get.
    size: Int[Array, ""]

    def __len__(self) -> int:
        return len(self.pulls)

    @property
    def window(self) -> Float[Array, " arms"]:
        """A quarter of each arm's pulls, and at least one."""
        return window_length(self.pulls).astype(jnp.float32)

    @property
    def recent(self) -> Float[Array, " arms"]:
        """The mean loss in the last window."""
        return self._window_mean(0)

    @property
    def earlier(self) -> Float[Array, " arms"]:
        """The mean loss in the window before it, from the second pull on."""
        return self._window_mean(1)

    def _window_mean(self, which: int) -> Array:
        if self.windows is None:
            raise AttributeError(
                'recent and earlier need keeps = ("windows",) in the policy\'s class'
            )
        return self.windows[which] / self.window


class RestedPolicy(Policy):
    """Pulls learners, and names one. The pulls that it leaves go to that one."""

    keeps: ClassVar[tuple[str, ...]] = ()

    def start(self, arms: Learners) -> Any:
        return ()

    def choose(self, state: Any, arms: Learners, rng: Stream) -> tuple[Array, Any]:
        """What to pull, and the new state.

        That is an arm's number, a score for each arm, or flags for several arms to pull once each.
        Flagging none, or more than there are pulls left, ends the exploration.
        """
        raise NotImplementedError("a rested policy should define choose(state, arms, rng)")

    def observe(self, state: Any, arms: Learners, pulled: Bool[Array, " arms"]) -> Any:
        """The state after some pulls, whose losses are in `arms.last`."""
        return state

    def recommend(self, state: Any, arms: Learners) -> Array:
        """An arm's number, or a score for each arm. By default, the most pulled."""
        return arms.pulls.astype(jnp.float32)

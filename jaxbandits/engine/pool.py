"""Runs of unequal length: a lane whose run has finished takes the next one that is waiting."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxbandits.engine.episode import Either, Episode
from jaxbandits.kernels.tables import is_table


class UnevenEpisode(Episode):
    """An episode whose lanes finish at different steps. All of its state has a lane axis."""

    @abc.abstractmethod
    def finished(self, state: Any) -> Bool[Array, " lanes"]:
        """Which lanes are done. Further steps must not change their results."""

    @abc.abstractmethod
    def spent(self, state: Any) -> Float[Array, " lanes"]:
        """What part of the longest possible run each lane has behind it."""

    def done(self, state: Any) -> Array:
        return self.finished(state).all()

    def progress(self, state: Any) -> Array:
        return jnp.where(self.finished(state), 1, self.spent(state)).mean()


class PoolState(NamedTuple):
    # Each lane's run. Numbers past the last run mark lanes that are idle.
    runs: Int[Array, " lanes"]
    episode: Any  # the arrays of those runs
    state: Any
    results: dict[str, Array]


class Pool(Episode):
    """Many runs, `width` at a time. A run starts between steps, so its row is the same anywhere."""

    episode: UnevenEpisode
    # 0, 1, 2 and so on. Padding repeats the last, and is not run.
    numbers: Int[Either, " runs"]
    width: int

    def start(self) -> PoolState:
        runs = jnp.arange(self.width)
        episode = self._with(self._arrays_of(runs))
        state = episode.start()
        results = {
            name: jnp.zeros((*values.shape[:-1], len(self.numbers)), values.dtype)
            for name, values in jax.eval_shape(episode.result, state).items()
        }
        return PoolState(runs, self._arrays_of(runs), state, results)

    def step(self, state: PoolState) -> PoolState:
        episode = self._with(state.episode)
        state = state._replace(state=episode.step(state.state))
        finished = episode.finished(state.state) & (state.runs <= self.numbers[-1])

        def refill(at: PoolState) -> PoolState:
            places = jnp.where(finished, at.runs, len(self.numbers))
            results = {
                name: at.results[name].at[..., places].set(values, mode="drop")
                for name, values in episode.result(at.state).items()
            }
            runs = jnp.where(finished, at.runs.max() + finished.cumsum(), at.runs)
            arrays = self._arrays_of(runs)
            fresh = self._with(arrays).start()
            inner = jax.tree.map(lambda new, old: jnp.where(finished, new, old), fresh, at.state)
            return PoolState(runs, arrays, inner, results)

        return lax.cond(finished.any(), refill, lambda at: at, state)

    def done(self, state: PoolState) -> Array:
        return state.runs.min() > self.numbers[-1]

    def progress(self, state: PoolState) -> Array:
        count, busy = self.numbers[-1] + 1, state.runs <= self.numbers[-1]
        begun = jnp.minimum(state.runs.max() + 1, count)
        left = jnp.where(busy, 1 - self._with(state.episode).spent(state.state), 0)
        return (begun - left.sum()) / count

    def result(self, state: PoolState) -> dict[str, Array]:
        return state.results

    def _arrays_of(self, runs: Array) -> Any:
        laned = eqx.filter(self.episode, _has_lanes, is_leaf=is_table)
        return jax.tree.map(lambda values: jnp.take(values, runs, axis=-1, mode="clip"), laned)

    def _with(self, arrays: Any) -> UnevenEpisode:
        return eqx.combine(arrays, self.episode, is_leaf=is_table)


def _has_lanes(leaf: Any) -> bool:
    return eqx.is_array(leaf) and leaf.ndim > 0

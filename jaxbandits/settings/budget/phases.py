"""One run of a schedule: a phase's rewards are summed, and the worst arms are dropped."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int, UInt32

from jaxbandits.arms.padding import pad, padded_arms
from jaxbandits.engine.episode import Either, Episode, Luck
from jaxbandits.kernels.arrays import materialise, one_hot, positions
from jaxbandits.kernels.choice import argmax, largest
from jaxbandits.kernels.streams import Stream
from jaxbandits.kernels.tables import Table
from jaxbandits.settings.budget.schedule import Schedule
from jaxbandits.settings.budget.sums import Sums

# Survivors move to arrays this many times shorter, down to about this length.
_SHRINKING, _SHORTEST = 4, 32
_PHASES_PER_STEP, _STRIDES_PER_STEP = 256, 8
_PHASES_PER_SHAPE = 64


class Arms(NamedTuple):
    active: Bool[Array, "arms lanes"]
    total: Float[Array, "arms lanes"]
    pulls: Int[Array, "arms lanes"]
    watched: Any  # what the tilt keeps


class State(NamedTuple):
    phase: Int[Array, ""]
    seen: Int[Array, ""]  # the last of each survivor's pulls that is in `total`
    arms: Arms


class PhaseEpisode(Episode):
    sums: Sums
    schedule: Table  # pulls, keep and since, padded so that most budgets share one shape
    phases: Int[Either, ""]
    reward_key: UInt32[Either, "2 lanes"]
    policy_key: UInt32[Either, "2 lanes"]
    arms: int
    real: Int[Either, ""]
    # Changes the laws that arms are drawn from, for the estimator of rare errors.
    tilt: Any = None

    @classmethod
    def of(
        cls, sums: Sums, schedule: Schedule, luck: Luck, arms: int, tilt: Any = None
    ) -> "PhaseEpisode":
        count = len(schedule.pulls)
        size = max(_PHASES_PER_SHAPE, 2 ** (count - 1).bit_length())
        table = Table(np.pad(np.stack(schedule), ((0, 0), (0, size - count)), mode="edge"))
        sums, tilt = pad((sums, tilt), width := padded_arms(arms))
        keys = luck.rewards, luck.policy
        return cls(sums, table, np.int32(count), *keys, width, np.int32(arms), tilt)

    def start(self) -> State:
        total = jnp.zeros((self.arms, self.reward_key.shape[-1]))
        watched = self.tilt.start() if self.tilt else ()
        arms = Arms(positions(total) < self.real, total, total.astype(jnp.int32), watched)
        return State(jnp.int32(0), self.schedule.values[2, 0], arms)

    def step(self, state: State) -> State:
        widths = [self.arms]
        while widths[-1] > 2 * _SHORTEST and not self.tilt:
            widths.append(max(-(-widths[-1] // _SHRINKING), _SHORTEST))
        stages = [
            functools.partial(self._stage, width, narrower)
            for width, narrower in zip(widths, [*widths[1:], 0], strict=True)
        ]
        return lax.switch((self._entering(state) <= jnp.array(widths)).sum() - 1, stages, state)

    def done(self, state: State) -> Array:
        return state.phase >= self.phases

    def progress(self, state: State) -> Array:
        pulls, keep, _ = self.schedule.values
        survivors = jnp.append(self.real, keep[:-1])
        return state.arms.pulls[:, 0].sum() / (jnp.diff(pulls, prepend=0) * survivors).sum()

    def result(self, state: State) -> dict[str, Array]:
        active, total, pulls, watched = state.arms
        result = {
            "pulls": pulls,
            "choice": (positions(active) * active).sum(axis=0),
            "faulty": ~jnp.isfinite(total).all(axis=0),
        }
        return result | ({"totals": watched.totals} if self.tilt else {})

    def _entering(self, state: State) -> Array:
        return jnp.where(state.phase > 0, self.schedule.values[1, state.phase - 1], self.real)

    def _stage(self, width: int, narrower: int, state: State) -> State:
        """Some phases, on arrays of this width, until the survivors would fit narrower ones."""
        everyone, numbers, sums = state.arms, positions(state.arms.active), self.sums
        lanes = jnp.arange(numbers.shape[1])
        if width < self.arms:
            numbers = jnp.argsort(~everyone.active, axis=0)[:width]
            sums = sums.of(numbers)
            state = state._replace(arms=jax.tree.map(lambda all_: all_[numbers, lanes], everyone))
        quota = _PHASES_PER_STEP if sums.stride == Sums.stride else _STRIDES_PER_STEP
        state, _ = lax.while_loop(
            lambda at: (at[1] < quota) & ~self.done(at[0]) & (self._entering(at[0]) > narrower),
            lambda at: (self._advance(at[0], sums, numbers), at[1] + 1),
            (state, 0),
        )
        if width == self.arms:
            return state
        return state._replace(
            arms=jax.tree.map(
                lambda all_, some: all_.at[numbers, lanes].set(some), everyone, state.arms
            )
        )

    def _advance(self, state: State, sums: Sums, numbers: Array) -> State:
        phase, seen, (active, total, pulls, watched) = state
        (until, keep, since), following = (self.schedule.values[:, phase + n] for n in (0, 1))
        last = seen + jnp.minimum(until - seen, sums.stride)
        rng = Stream(self.policy_key, phase)
        ties = rng.bits()
        if self.tilt:
            sums, watched = self.tilt.before(watched, phase, active, sums, rng)
        drawn = sums.draw(numbers, seen, last, self.reward_key, phase)
        total = materialise(total + jnp.where(active & (last > seen), drawn, 0))
        if sums.stride < Sums.stride:
            # Only the order counts, and a total of very many strides would stall.
            total = materialise(total - jnp.where(active, total, -jnp.inf).max(axis=0))
        pulls = jnp.where(active, last, pulls)
        if self.tilt:
            watched = self.tilt.after(watched, active, total)
        ends = last == until
        dropped = jnp.where(ends, self._entering(state) - keep, 0)
        active = lax.switch(
            jnp.minimum(dropped, 2),
            [
                lambda: active,
                lambda: active & ~one_hot(argmax(jnp.where(active, -total, -jnp.inf), ties), total),
                lambda: largest(jnp.where(active, total, -jnp.inf), keep, ties),
            ],
        )
        afresh = ends & (following[2] > since)
        # Multiplied, so that a NaN stays to be found.
        arms = Arms(active, total * ~afresh, pulls, watched)
        return State(phase + ends, jnp.where(afresh, following[2], last), arms)

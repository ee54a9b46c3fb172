"""One pull at a time: the policy chooses, the arm pays, and the statistics follow.

Settings differ in when they stop and what they score, and share this.
"""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Int, UInt32

from jaxbandits.arms.laws import StationaryLaws
from jaxbandits.arms.padding import WithSpares, only_real, pad, padded_arms
from jaxbandits.arms.stats import PLAIN_TERMS, ArmStats, Tally
from jaxbandits.engine.episode import Either, Luck
from jaxbandits.engine.policy import Policy, call
from jaxbandits.engine.trace import Trace, traced
from jaxbandits.kernels.arrays import materialise, pick
from jaxbandits.kernels.choice import argmax
from jaxbandits.kernels.streams import Stream

_PULLS_PER_STEP = 4096
# Random words that one reward may use. With the limit on arms, they fit 32 bits.
_WORDS_PER_REWARD = 2**15


def reward_luck(key: Array, arm: Array, pull: Array) -> Stream:
    """An arm's n-th pull has the same luck whenever it comes, and whichever policy makes it."""
    return Stream(key, pull, arm.astype(jnp.uint32) * _WORDS_PER_REWARD)


class PullPolicy(Policy):
    """Chooses one arm at a time."""

    # What the family must offer: "bounded", or the names of its methods.
    needs: ClassVar[tuple[str, ...]] = ()
    # Statistics beyond counts and means: "variance", "histogram".
    keeps: ClassVar[tuple[str, ...]] = ()

    def start(self, arms: ArmStats) -> Any:
        """The policy's own state before the first pull."""
        return ()

    @abc.abstractmethod
    def choose(self, state: Any, arms: ArmStats, rng: Stream) -> tuple[Array, Any]:
        """The choice and the new state.

        The choice is an arm's number, or a score for each arm. The highest score is pulled, with
        ties broken at random.
        """

    def observe(self, state: Any, arms: ArmStats, arm: Array, reward: Array) -> Any:
        """The state after a pull, which `arms` already includes."""
        return state


class Position(NamedTuple):
    time: Int[Array, ""]
    tally: Tally
    policy: Any
    faulty: Bool[Array, " lanes"]
    trace: Trace | None

    def settled(self) -> "Position":
        return self._replace(tally=self.tally.settle())

    def result(self) -> dict[str, Array]:
        faulty = self.faulty | ~jnp.isfinite(self.tally.rewards.value).all(axis=0)
        return {"pulls": self.tally.pulls, "faulty": faulty, **traced(self.trace)}


class Bandit(eqx.Module, WithSpares):
    policy: Any
    laws: StationaryLaws
    horizon: Int[Either, ""]
    reward_key: UInt32[Either, "2 lanes"]
    policy_key: UInt32[Either, "2 lanes"]
    arms: int
    real: Int[Either, ""] | None
    traced_pulls: int

    @classmethod
    def of(
        cls, policy: Policy, laws: StationaryLaws, horizon: int, luck: Luck, padded: bool, room: int
    ) -> Self:
        """If `padded`, results have rows for spare arms after the real ones.

        The trace has `room` for so many pulls.
        """
        width, real = (padded_arms(laws.arms), np.int32(laws.arms)) if padded else (laws.arms, None)
        keys = luck.rewards, luck.policy
        return cls(policy, pad(laws, width), np.int32(horizon), *keys, width, real, room)

    def start(self) -> Position:
        lanes, tally = self.reward_key.shape[-1], self.empty_tally()
        own = call(self.policy, type(self.policy).start, self.known(tally, jnp.int32(0)))
        return Position(jnp.int32(0), tally, own, jnp.zeros(lanes, bool), self.blank_trace())

    def empty_tally(self) -> Tally:
        shape = (self.arms, self.reward_key.shape[-1])
        return Tally.empty(shape, self.laws.family, self.policy.keeps)

    def blank_trace(self) -> Trace | None:
        return Trace.blank(self.traced_pulls, self.reward_key.shape[-1])

    def known(self, tally: Tally, time: Array) -> ArmStats:
        return ArmStats(tally, self.laws.family, time, self.horizon, self.arms, self.real)

    def towards(self, time: Array, at: Position) -> Position:
        """The position at `time`, or on the way there if that is far."""
        until = at.time + jnp.minimum(time - at.time, _PULLS_PER_STEP)

        def some_pulls(at: Position) -> Position:
            stop = at.time + jnp.minimum(until - at.time, PLAIN_TERMS)
            # Not the bound method, which JAX would try to hash.
            at = lax.while_loop(lambda at: at.time < stop, lambda at: self._pull(at), at)
            return at._replace(tally=at.tally._replace(rewards=at.tally.rewards.settle()))

        return lax.while_loop(lambda at: at.time < until, some_pulls, at).settled()

    def _pull(self, at: Position) -> Position:
        policy, rng = self.policy, Stream(self.policy_key, at.time)
        ties = rng.bits()
        choice, own = call(
            policy, type(policy).choose, at.policy, self.known(at.tally, at.time), rng
        )
        arm = materialise(named_arm(choice, self.arms, ties, self.real))
        tally, reward = self.play(at.tally, arm, at.time)
        own = call(policy, type(policy).observe, own, self.known(tally, at.time + 1), arm, reward)
        trace = at.trace and at.trace.noted(at.time, arm, reward)
        return Position(at.time + 1, tally, own, at.faulty | self.lacks(arm), trace)

    def play(self, tally: Tally, arm: Array, time: Array) -> tuple[Tally, Array]:
        """The statistics after pulling `arm`, and its reward."""
        tally = tally.with_pull(arm)
        luck = reward_luck(self.reward_key, arm, pick(tally.pulls, arm))
        reward = materialise(self.laws.draw(arm, luck).astype(jnp.float32))
        rounding = Stream(self.policy_key, time, -1)
        return tally.with_reward(arm, reward, self.laws.family, rounding), reward


def named_arm(choice: Array, arms: int, ties: Array, real: Array | None) -> Array:
    """The arm that a policy's choice names."""
    choice = jnp.asarray(choice)
    if choice.shape == (arms, *ties.shape):
        return argmax(only_real(real, choice.astype(jnp.float32), -jnp.inf), ties)
    if choice.shape in ((), ties.shape) and jnp.issubdtype(choice.dtype, jnp.integer):
        return jnp.broadcast_to(choice, ties.shape).astype(jnp.int32)
    raise TypeError("choose must return an arm's number, or one score for each arm")

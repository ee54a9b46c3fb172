"""One run, until the horizon or until the policy has made up its mind."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, UInt32

from jaxbandits.arms.stats import Sum
from jaxbandits.engine.episode import Either
from jaxbandits.engine.policy import call
from jaxbandits.engine.pool import UnevenEpisode
from jaxbandits.engine.pulls import named_arm
from jaxbandits.engine.trace import Trace, traced
from jaxbandits.kernels.arrays import materialise, one_hot, pick, positions
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.rested.losses import Losses
from jaxbandits.settings.rested.policy import Learners, RestedPolicy, window_length

ROUNDS_PER_STEP = 128


class State(NamedTuple):
    time: Int[Array, " lanes"]
    pulls: Int[Array, "arms lanes"]
    last: Float[Array, "arms lanes"]
    windows: tuple[Sum, Sum] | None
    policy: Any
    finished: Bool[Array, " lanes"]
    faulty: Bool[Array, " lanes"]
    trace: Trace | None


class RestedEpisode(UnevenEpisode):
    policy: RestedPolicy
    losses: Losses
    sigma: Float[Either, "arms lanes"]
    rho: Float[Either, " lanes"] | None
    best_arm: Int[Either, " lanes"] | None
    real: Int[Either, ""]
    horizon: Int[Either, ""]
    reward_key: UInt32[Either, "2 lanes"]
    policy_key: UInt32[Either, "2 lanes"]
    traced_pulls: int

    def start(self) -> State:
        zeros = jnp.zeros_like(self.sigma)
        windows = (Sum(zeros, zeros),) * 2 if "windows" in self.policy.keeps else None
        pulls, no = zeros.astype(jnp.int32), zeros[0] > 0
        state = State(
            pulls[0], pulls, zeros, windows, (), no, no, Trace.blank(self.traced_pulls, len(no))
        )
        return state._replace(policy=call(self.policy, type(self.policy).start, self._known(state)))

    def step(self, state: State) -> State:
        def is_sum(node: Any) -> bool:
            return isinstance(node, Sum)

        state = lax.fori_loop(0, ROUNDS_PER_STEP, lambda _, state: self._round(state), state)
        return jax.tree.map(lambda one: one.settle() if is_sum(one) else one, state, is_leaf=is_sum)

    def finished(self, state: State) -> Array:
        return state.finished

    def spent(self, state: State) -> Array:
        return state.time / self.horizon

    def result(self, state: State) -> dict[str, Array]:
        named = call(self.policy, type(self.policy).recommend, state.policy, self._known(state))
        choice = named_arm(
            named, len(state.pulls), Stream(self.policy_key, state.time).bits(), self.real
        )
        untried = (pick(state.pulls, choice) == 0) & (state.time == self.horizon)
        faulty = state.faulty | (choice < 0) | (choice >= self.real) | untried
        return {"pulls": state.pulls, "choice": choice, "faulty": faulty, **traced(state.trace)}

    def _known(self, at: State) -> Learners:
        windows = at.windows and (at.windows[0].value, at.windows[1].value)
        return Learners(
            at.pulls,
            at.last,
            windows,
            self.sigma,
            self.rho,
            at.time,
            self.horizon,
            self.best_arm,
            self.real,
        )

    def _round(self, at: State) -> State:
        policy, rng = self.policy, Stream(self.policy_key, at.time)
        ties = rng.bits()
        choice, own = call(policy, type(policy).choose, at.policy, self._known(at), rng)
        losses: Any = self.losses
        if jnp.result_type(choice) == jnp.bool_ and jnp.shape(choice) == at.pulls.shape:
            wanted, invalid = materialise(choice.astype(jnp.int32)), jnp.zeros_like(at.faulty)
            arms, before = positions(at.pulls), at.pulls
        else:
            arm = materialise(named_arm(choice, len(at.pulls), ties, self.real))
            wanted, invalid = one_hot(arm, at.pulls), (arm < 0) | (arm >= self.real)
            arms, before, losses = arm[None], pick(at.pulls, arm)[None], losses.of(arm[None])
        size = wanted.sum(axis=0)
        finished = at.finished | (size == 0) | (size > self.horizon - at.time)
        faulty = at.faulty | (invalid & ~at.finished & (at.time < self.horizon))
        pulled = (wanted > 0) & ~finished

        def loss(pull: Array) -> Array:
            return jnp.where(pull > 0, materialise(losses.losses(arms, pull, self.reward_key)), 0)

        latest, windows = loss(before + 1), at.windows
        if windows:
            # Losses that leave a window are drawn again, so that no history is kept.
            length = window_length(before + 1)
            grows, edge = length > window_length(before), before + 1 - length
            middle = jnp.where(grows, 0, loss(edge))
            oldest = jnp.where(grows, 1, -1) * loss(edge - length + grows)
            windows = (
                windows[0].plus(pulled, latest - middle),
                windows[1].plus(pulled, middle + oldest),
            )
        time, last = at.time + jnp.where(finished, 0, size), jnp.where(pulled, latest, at.last)
        trace = at.trace
        if trace:
            times = jnp.where(pulled, at.time + pulled.cumsum(axis=0) - 1, self.traced_pulls)
            trace = trace.noted(times, positions(pulled), last)
        state = State(time, at.pulls + pulled, last, windows, own, finished, faulty, trace)
        own = call(policy, type(policy).observe, own, self._known(state), pulled)
        own = jax.tree.map(lambda new, old: jnp.where(finished, old, new), own, at.policy)
        return state._replace(policy=own)

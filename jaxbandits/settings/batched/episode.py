"""One batched experiment, epoch by epoch."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, UInt32

from jaxbandits.arms.padding import WithSpares
from jaxbandits.engine.episode import Either, Episode
from jaxbandits.engine.policy import call
from jaxbandits.kernels.arrays import materialise, positions
from jaxbandits.kernels.choice import argmax
from jaxbandits.kernels.counts import binomial
from jaxbandits.kernels.matrices import roots
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.batched.beliefs import posterior_of, updated
from jaxbandits.settings.batched.experiment import (
    Cells,
    Experiment,
    Goal,
    bernoulli_variance,
    experiment_from,
)
from jaxbandits.settings.batched.limits import place
from jaxbandits.settings.batched.objectives import BestArm, Personalised
from jaxbandits.settings.batched.policy import BatchedPolicy, BayesianPolicy
from jaxbandits.settings.batched.rounding import whole_units

# The policy's stream has a step for each epoch, and these two.
_BEFORE, _AFTER = -1, -2


class State(NamedTuple):
    epoch: Int[Array, ""]
    units: Int[Array, "epochs arms *segments lanes"]
    means: Float[Array, "epochs arms *columns lanes"]
    policy: Any
    faulty: Array
    slack: Any = None  # what is left of each budget
    # The default model's scales and posterior, where constraints need one and the policy has none.
    watched: Any = None


class BatchedEpisode(Episode, WithSpares):
    """Tables have an axis of columns if there are several metrics, or segments."""

    policy: BatchedPolicy
    true_means: Float[Either, "epochs arms *columns lanes"]
    # None for Bernoulli arms, whose variance the experimenter has to estimate.
    sigma: Float[Either, "epochs arms *columns lanes"] | None
    batches: Int[Either, "epochs lanes"]
    prior_mean: Float[Either, "arms *metrics lanes"] | None
    prior_sd: Float[Either, "arms *metrics lanes"] | None
    reward_key: UInt32[Either, "2 lanes"]
    policy_key: UInt32[Either, "2 lanes"]
    goal: Goal | None = None
    delay: int = 0
    real: Int[Either, ""] | None = None
    # For Bernoulli arms: where rewards are -1 or 0, so that rates near 1 keep their digits.
    lowered: Bool[Either, " lanes"] | bool = False

    @property
    def arms(self) -> int:
        return self.true_means.shape[1]

    @property
    def has_metrics(self) -> bool:
        return self.goal is not None and self.goal.mixing is not None

    def _signed(self, means: Array) -> Array:
        """Bernoulli means as the rates of the outcome that is counted, or back again."""
        return jnp.where(self.lowered, -means, means)

    def start(self) -> State:
        means, limits = jnp.zeros_like(self.true_means), self.goal and self.goal.limits
        units = (means[:, :, 0] if self.has_metrics else means).astype(jnp.int32)
        state = State(jnp.int32(0), units, means, (), self.batches[0] < 0, limits and limits.slack)
        policy, data, rng = self.policy, self.known(state), Stream(self.policy_key, _BEFORE)
        if limits and limits.conditions and not isinstance(policy, BayesianPolicy):
            state = state._replace(watched=call(policy, _watch, None, data))
        return state._replace(policy=call(policy, type(policy).start, data, rng))

    def step(self, state: State) -> State:
        policy, data = self.policy, self.known(state)
        rng = Stream(self.policy_key, state.epoch)
        rounding = rng.uniform()
        split, own = call(policy, type(policy).allocate, state.policy, data, rng)
        if split.shape not in (state.units.shape[1:], data.units.shape[1:]):
            raise TypeError(f"allocate must return one number for each of the {data.arms} arms")
        whole = jnp.issubdtype(split.dtype, jnp.integer) and split.ndim == 2
        if whole:
            units, valid = split, split.sum(axis=0) == data.batch
        else:
            split = self.masked(split.astype(jnp.float32), 0)
            valid = (split.max(axis=0) > 0) & jnp.isfinite(split).all(axis=0)
        valid &= (split >= 0).all(axis=0)
        limits, slack = data.goal and data.goal.limits, state.slack
        if limits or data.segmented:
            belief = state.watched[1] if state.watched else None
            belief = own.belief if isinstance(policy, BayesianPolicy) else belief
            weights = jnp.where(valid, split, 1).astype(jnp.float32)
            units, met = call(policy, _place, weights, data, belief, rounding)
            valid = met & valid.reshape(-1, len(met)).all(axis=0)
            slack = limits and limits.left_after(
                state.epoch, units.sum(1) if data.segmented else units
            )
        elif not whole:
            units = whole_units(split, data.batch, rounding)
        state = State(
            state.epoch + 1,
            state.units.at[state.epoch].set(units),
            state.means.at[state.epoch].set(materialise(self.measure(state.epoch, units))),
            own,
            state.faulty | ~valid,
            slack,
            state.watched,
        )
        data = self.known(state)
        return state._replace(
            policy=call(policy, type(policy).observe, own, data),
            watched=state.watched and call(policy, _watch, state.watched[0], data),
        )

    def done(self, state: State) -> Array:
        return state.epoch >= len(self.batches)

    def progress(self, state: State) -> Array:
        return state.epoch / len(self.batches)

    def result(self, state: State) -> dict[str, Array]:
        data, goal = self.known(state), self.goal
        scores = call(self.policy, type(self.policy).recommend, state.policy, data)
        shapes = [data.units.shape[1:], state.means.shape[1:]]
        if goal is not None and not isinstance(goal.objective, BestArm):
            shapes = shapes[1:]
        elif goal is None or not isinstance(goal.objective, Personalised):
            shapes = shapes[:1]
        if scores.shape not in shapes:
            raise TypeError(f"recommend must return one score for each arm, as {shapes[0][:-1]}")
        scores, bits = scores.astype(jnp.float32), Stream(self.policy_key, _AFTER).bits()
        # A real arm without data still comes before a spare one.
        scores = self.masked(jnp.maximum(scores, jnp.finfo(jnp.float32).min / 2), -jnp.inf)
        if goal is None:
            choice = argmax(scores, bits)
            return {"units": state.units, "choice": choice, "faulty": state.faulty | (choice < 0)}
        faulty = state.faulty | jnp.isnan(scores).reshape(-1, len(bits)).any(axis=0)
        decision = goal.objective.decide(scores, bits, goal)
        return {"units": state.units, "decision": decision, "faulty": faulty}

    def measure(self, epoch: Array, units: Array) -> Array:
        """Each arm's mean reward over its units, from its exact law; 0 without units."""
        units = units[:, None] if self.has_metrics else units
        rng, count = Stream(self.reward_key, epoch), jnp.maximum(units, 1).astype(jnp.float32)
        truth = self.true_means[epoch]
        if self.sigma is None:
            bits = rng.bits(truth.shape)
            counted = binomial(count, self._signed(truth), jnp.where(self.lowered, ~bits, bits))
            mean = self._signed(counted / count)
        else:
            normal = rng.normal(truth.shape)
            if self.goal is not None and self.goal.correlation is not None:
                normal = (normal[:, :, None] * roots(self.goal.correlation).of_matrix).sum(axis=1)
            mean = truth + self.sigma[epoch] / jnp.sqrt(count) * normal
        return jnp.where(units > 0, mean, 0)

    def known(self, state: State) -> Experiment:
        units, means, pending = state.units.astype(jnp.float32), state.means, None
        if self.delay:
            # The final decision waits for every result.
            arrived = jnp.where(self.done(state), state.epoch, state.epoch - self.delay)
            pending = jnp.where(positions(units) < arrived, 0, units)
            units, means = units - pending, jnp.where(positions(means) < arrived, means, 0)
        if self.has_metrics:
            units = jnp.broadcast_to(units[:, :, None], means.shape)
        if self.sigma is None:
            guess: Any = 0.5
            if self.prior_mean is not None and not (self.goal and self.goal.segments):
                guess = self._signed(self.mean_over_arms(self.prior_mean))
            guess = jnp.clip(guess, 1e-6, 1 - 1e-6)
            estimate = bernoulli_variance(units, self._signed(means), guess)
            variance = jnp.broadcast_to(estimate, units.shape)
        else:
            latest = self.sigma[jnp.minimum(state.epoch, len(units) - 1)]
            variance = jnp.where(positions(units) < state.epoch, self.sigma, latest[None]) ** 2
        cells = Cells(units, means, variance, self.prior_mean, self.prior_sd)
        goal = self.goal
        if goal is not None and goal.limits is not None:
            limits = dataclasses.replace(goal.limits, slack=state.slack)
            goal = dataclasses.replace(goal, limits=limits)
        binary = self.sigma is None
        return experiment_from(state.epoch, self.batches, cells, binary, pending, goal, self.real)


def _watch(_: BatchedPolicy, scales: Any, data: Experiment) -> tuple[Any, Any]:
    return updated("per_arm", scales, data)


def _place(_: BatchedPolicy, weights: Array, data: Any, belief: Any, rounding: Array) -> Any:
    limits, coming = data.goal.limits, None
    if limits and limits.conditions:
        coming = posterior_of(belief.coming(), data)
    if weights.ndim < data.units.ndim:
        weights = jnp.repeat(weights[:, None], max(len(data.goal.segments), 1), axis=1)
    return place(weights, data, coming, rounding)

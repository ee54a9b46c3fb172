"""One batched experiment, epoch by epoch."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, UInt32

from jaxbandits.engine.episode import Either, Episode
from jaxbandits.engine.policy import call
from jaxbandits.kernels.arrays import materialise, positions
from jaxbandits.kernels.choice import argmax
from jaxbandits.kernels.counts import binomial
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.batched.experiment import Experiment, bernoulli_variance
from jaxbandits.settings.batched.policy import BatchedPolicy
from jaxbandits.settings.batched.rounding import whole_units

# The policy's stream has a step for each epoch, and these two.
_BEFORE, _AFTER = -1, -2


class State(NamedTuple):
    epoch: Int[Array, ""]
    units: Int[Array, "epochs arms lanes"]
    means: Float[Array, "epochs arms lanes"]
    policy: Any
    faulty: Array


class BatchedEpisode(Episode):
    policy: BatchedPolicy
    true_means: Float[Either, "epochs arms lanes"]
    # None for Bernoulli arms, whose variance the experimenter has to estimate.
    sigma: Float[Either, "epochs arms lanes"] | None
    batches: Int[Either, "epochs lanes"]
    prior_mean: Float[Either, "arms lanes"] | None
    prior_sd: Float[Either, "arms lanes"] | None
    reward_key: UInt32[Either, "2 lanes"]
    policy_key: UInt32[Either, "2 lanes"]

    def start(self) -> State:
        means = jnp.zeros_like(self.true_means)
        state = State(jnp.int32(0), means.astype(jnp.int32), means, (), means[0, 0] > 0)
        rng = Stream(self.policy_key, _BEFORE)
        return state._replace(
            policy=call(self.policy, type(self.policy).start, self.known(state), rng)
        )

    def step(self, state: State) -> State:
        policy, data = self.policy, self.known(state)
        rng = Stream(self.policy_key, state.epoch)
        rounding = rng.uniform()
        split, own = call(policy, type(policy).allocate, state.policy, data, rng)
        if split.shape != state.units.shape[1:]:
            raise TypeError(f"allocate must return one number for each of the {data.arms} arms")
        if jnp.issubdtype(split.dtype, jnp.integer):
            units, valid = split, split.sum(axis=0) == data.batch
        else:
            split = split.astype(jnp.float32)
            units = whole_units(split, data.batch, rounding)
            valid = (split.max(axis=0) > 0) & jnp.isfinite(split).all(axis=0)
        state = State(
            state.epoch + 1,
            state.units.at[state.epoch].set(units),
            state.means.at[state.epoch].set(materialise(self.measure(state.epoch, units))),
            own,
            state.faulty | ~valid | (split < 0).any(axis=0),
        )
        return state._replace(policy=call(policy, type(policy).observe, own, self.known(state)))

    def done(self, state: State) -> Array:
        return state.epoch >= len(self.batches)

    def result(self, state: State) -> dict[str, Array]:
        scores = call(self.policy, type(self.policy).recommend, state.policy, self.known(state))
        if scores.shape != state.units.shape[1:]:
            raise TypeError("recommend must return one score for each arm")
        choice = argmax(scores.astype(jnp.float32), Stream(self.policy_key, _AFTER).bits())
        return {"units": state.units, "choice": choice, "faulty": state.faulty | (choice < 0)}

    def measure(self, epoch: Array, units: Array) -> Array:
        """Each arm's mean reward over its units, from its exact law; 0 without units."""
        rng, count = Stream(self.reward_key, epoch), jnp.maximum(units, 1).astype(jnp.float32)
        truth = self.true_means[epoch]
        if self.sigma is None:
            mean = binomial(count, truth, rng.bits(truth.shape)) / count
        else:
            mean = truth + self.sigma[epoch] / jnp.sqrt(count) * rng.normal(truth.shape)
        return jnp.where(units > 0, mean, 0)

    def known(self, state: State) -> Experiment:
        units = state.units.astype(jnp.float32)
        if self.sigma is None:
            guess = 0.5 if self.prior_mean is None else self.prior_mean.mean(axis=0)
            estimate = bernoulli_variance(units, state.means, jnp.clip(guess, 1e-6, 1 - 1e-6))
            variance = jnp.broadcast_to(estimate, units.shape)
        else:
            latest = self.sigma[jnp.minimum(state.epoch, len(units) - 1)]
            variance = jnp.where(positions(units) < state.epoch, self.sigma, latest[None]) ** 2
        return Experiment(
            state.epoch,
            self.batches,
            units,
            state.means,
            variance,
            self.prior_mean,
            self.prior_sd,
            self.sigma is None,
        )

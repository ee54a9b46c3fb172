"""Policies that plan: they choose the shares that maximise the expected value of the final pick."""

from typing import Annotated, Any, ClassVar

import jax.numpy as jnp
from jax import Array, lax
from pydantic import Field

from jaxbandits.arms.padding import HOPELESS
from jaxbandits.kernels.arrays import positions
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.batched.beliefs import Belief, turned
from jaxbandits.settings.batched.experiment import Experiment
from jaxbandits.settings.batched.policy import BayesianPolicy
from jaxbandits.settings.batched.program import Program
from jaxbandits.settings.batched.spending import for_this_epoch
from jaxbandits.solvers.maxima import Normal, expected_maximum, normal_points
from jaxbandits.solvers.simplex import ascend

# Drift that has been underestimated would otherwise starve an arm for good.
FLOOR_UNDER_DRIFT = 0.3


class RHO(BayesianPolicy):
    """Residual horizon optimisation (Che and Namkoong, 2023).

    Plans one split for all the remaining epochs, runs one epoch of it, and plans again. `floor`
    is the part of each batch that is spread equally: 0.3 with per-arm time effects, otherwise 0.
    """

    may_commit: ClassVar[bool] = True

    steps: Annotated[int, Field(ge=1, le=10_000)] = 12
    learning_rate: Annotated[float, Field(gt=0, le=10)] = 0.6
    floor: Annotated[float, Field(ge=0, le=1)] | None = None

    def split(
        self, belief: Belief, memory: Any, data: Experiment, rng: Stream
    ) -> tuple[Array, Any]:
        return _coming(self.plan(belief, data, rng), data, self.horizon(data)), memory

    @property
    def spread_equally(self) -> Array | float:
        if self.floor is not None:
            return self.floor
        return FLOOR_UNDER_DRIFT if self.time_effects == "per_arm" else 0.0

    def horizon(self, data: Experiment) -> Array:
        """Which epochs the plan is for."""
        return data.remaining

    def plan(self, belief: Belief, data: Experiment, rng: Stream) -> Array:
        belief = turned(belief, data, rng)
        # Independent arms need few points, and beside a large matrix they cost little.
        count = 8 if self.time_effects == "none" else 16 if data.arms <= 16 else 64
        if data.goal is None:
            return self._plan_for_best_arm(belief, data, count)
        program = self.program(belief, data)
        shares = self.solve(program, count if program.smooth else max(count, 16))
        return shares if data.segmented else shares[:, 0]

    def program(self, belief: Belief, data: Experiment) -> Program:
        return Program(belief, data, self.horizon(data), self.may_commit)

    def solve(self, program: Program, points: int) -> Array:
        # Units that are spread equally earn little, which matters as far as their reward counts.
        floor = self.spread_equally * (program.lasting if self.floor is None else 1)
        return program.solve(self.steps, points, floor, self.learning_rate)

    def _plan_for_best_arm(self, belief: Any, data: Experiment, count: int) -> Array:
        """The program of a plain problem, with nothing to keep track of."""
        planned = self.horizon(data)
        epochs = planned.sum(axis=0).astype(jnp.float32)
        batch = jnp.where(planned, data.batches.astype(jnp.float32), 0).sum(axis=0) / epochs
        precision = batch / data.variance[data.epoch]
        unit = jnp.sqrt(data.mean_over_arms(belief.variance))
        mean = data.masked(belief.mean, HOPELESS)
        behind, even = mean - mean.max(axis=0), data.all_arms / data.size
        points = jnp.asarray(normal_points(data.arms, self.steps, count))

        def value(shares: Array, step: Array) -> Array:
            law = belief.forecast(jnp.maximum(shares, 1e-12) * precision, epochs)
            return expected_maximum(Normal(behind, law.factor), points[step % len(points)]) / unit

        return ascend(value, even, self.spread_equally, jnp.arange(self.steps), self.learning_rate)


class Myopic(RHO):
    """Plans each epoch as if it were the last: the knowledge gradient for a batch."""

    def horizon(self, data: Experiment) -> Array:
        return positions(data.batches) == data.epoch


class Static(RHO):
    """The best single split, planned once before any data."""

    may_commit: ClassVar[bool] = False

    steps: Annotated[int, Field(ge=1, le=10_000)] = 100

    def remember(self, data: Experiment, rng: Stream) -> Array:
        return jnp.zeros_like((data.cells if data.segmented and data.cells else data).units[0])

    def split(
        self, belief: Belief, memory: Array, data: Experiment, rng: Stream
    ) -> tuple[Array, Array]:
        shares = lax.cond(data.epoch == 0, lambda: self.plan(belief, data, rng), lambda: memory)
        return _coming(shares, data, jnp.ones_like(data.remaining)), shares


def _coming(shares: Array, data: Experiment, planned: Array) -> Array:
    if data.goal is None:
        return shares
    if data.segmented:
        return for_this_epoch(shares, data, planned)
    return for_this_epoch(shares[:, None], data, planned)[:, 0]

"""Characteristic times and oracle weights, in float64 on the CPU, with a certified gap."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.arms.families import Family
from jaxbandits.arms.padding import HOPELESS, padded_arms
from jaxbandits.engine.lanes import stack
from jaxbandits.engine.options import compiler_options
from jaxbandits.engine.policy import has_users_code, promises
from jaxbandits.engine.stacks import alike
from jaxbandits.kernels.arrays import each_run
from jaxbandits.kernels.host import in_float64
from jaxbandits.settings.confidence.alternatives import Alternatives
from jaxbandits.settings.confidence.arm_questions import BestArm
from jaxbandits.settings.confidence.evidence import nonparametric_alternatives
from jaxbandits.settings.confidence.question import Question
from jaxbandits.solvers.frontier import Frontier
from jaxbandits.solvers.saddle import Bracket, finish, solve

_GAP = 2e-6
_STEPS = 1500
# A divergence below this comes from the rounding of means that tie.
_TIED = 1e-26


class Truth(eqx.Module):
    """An instance in standard units, with a last axis over instances once stacked."""

    question: Question
    family: Family
    means: Any
    # Atoms and their probabilities, for the best arm among any laws on [0, 1].
    law: tuple[Any, Any] | None = None

    @property
    def has_frontier(self) -> bool:
        return type(self.question) is BestArm and self.law is None

    def with_spares(self) -> "Truth":
        if has_users_code(self) or self.has_frontier or not promises(self.question, "pads"):
            return self
        arms = np.arange(padded_arms(len(self.means)))
        family, means, law = jax.tree.map(
            lambda values: values.take(arms, axis=-1, mode="clip"),
            (self.family, self.means, self.law),
        )
        return Truth(self.question, family, np.where(arms < len(self.means), means, HOPELESS), law)

    def alternatives(self, weights: Array) -> Alternatives:
        answer = self.question.answer(self.means)
        if self.law is not None:
            return nonparametric_alternatives(*self.law, self.means, weights, answer)
        return self.question.alternatives(self.family, self.means, weights, answer)


class Oracle(NamedTuple):
    characteristic_time: float
    weights: np.ndarray | None
    gap: float


def oracles(truths: Sequence[Truth]) -> list[Oracle]:
    """Instances of one shape are solved side by side."""
    found: dict[int, Oracle] = {}
    sizes, truths = [len(one.means) for one in truths], [one.with_spares() for one in truths]
    with in_float64():
        for indices in alike(truths):
            first = truths[indices[0]]
            if first.has_frontier:
                found |= zip(indices, _by_roots([truths[index] for index in indices]), strict=True)
                continue
            # A fixed width, so that an instance's result does not depend on its company.
            width = 64 if len(first.means) <= 15 and first.law is None else 1
            for start in range(0, len(indices), width):
                block = [truths[index] for index in indices[start : start + width]]
                brackets = _compiled(
                    _solve, stack(block, [1] * (len(block) - 1) + [width - len(block) + 1])
                )
                for lane, index in enumerate(indices[start : start + width]):
                    bracket = Bracket(*(np.asarray(part)[..., lane] for part in brackets))
                    found[index] = _certified(truths[index], bracket, sizes[index])
    return [found[index] for index in range(len(truths))]


def _by_roots(truths: list[Truth]) -> list[Oracle]:
    """The best arm's weights are the cheapest point of a frontier, which needs no compiling."""
    family, means = stack([(truth.family, truth.means) for truth in truths], [1] * len(truths))
    point = Frontier(family, means).cheapest(np.ones_like(means))
    with np.errstate(all="ignore"):
        evidence = point.beta * point.from_best + point.weights * point.from_rival
        lower = np.fmin.reduce(evidence, axis=0)
        # Mixing the rivals by 1 / from_rival gives each of them the same gain.
        ratios, total = point.from_best / point.from_rival, np.nansum(1 / point.from_rival, axis=0)
        gaps = np.abs(1 - lower * total / np.maximum(np.nansum(ratios, axis=0), 1))
    tied = ~(lower >= _TIED) | ((means == means.max(axis=0)).sum(axis=0) > 1)
    return [
        Oracle(np.inf, None, 0.0) if tie else Oracle(float(1 / value), weights, float(gap))
        for tie, value, weights, gap in zip(tied, lower, point.weights.T, gaps, strict=True)
    ]


def _certified(truth: Truth, bracket: Bracket, arms: int) -> Oracle:
    if bracket.lower < _TIED:
        return Oracle(np.inf, None, 0.0)
    if bracket.gap > _GAP:
        own = jax.tree.map(lambda leaf: np.float64(leaf) if type(leaf) is float else leaf, truth)
        bracket = finish(
            lambda weights: np.asarray(_compiled(_cuts, own, weights)), bracket, 10 * _GAP
        )
    weights = bracket.weights[:arms] / bracket.weights[:arms].sum()
    return Oracle(float(1 / bracket.lower), weights, abs(float(bracket.gap)))


def _solve(truth: Truth) -> Bracket:
    def one(truth: Truth) -> Bracket:
        return solve(truth.alternatives, truth.means, _STEPS, _GAP)

    # A user's code is written for one instance.
    return each_run(one, truth) if has_users_code(truth) else one(truth)


def _cuts(truth: Truth, weights: Array) -> Array:
    cases = truth.alternatives(weights)
    cheapest = jnp.argsort(cases.costs)[: 2 * len(weights)]
    cheapest = jnp.where(jnp.isfinite(cases.costs[cheapest]), cheapest, cheapest[0])
    return jax.vmap(cases.divergences)(jax.nn.one_hot(cheapest, len(cases.costs)))


def _compiled(function: Any, truth: Truth, *arguments: Any) -> Any:
    arrays, rest = eqx.partition(truth, eqx.is_array)
    leaves, structure = jax.tree.flatten(rest)
    return _jitted(function, structure, tuple(leaves), truth.means.shape)(arrays, *arguments)


# Few are kept, one for each shape, since a process has only so many memory maps for them.
@functools.lru_cache(maxsize=16)
def _jitted(function: Any, structure: Any, leaves: tuple[Any, ...], shape: Any) -> Any:
    rest = jax.tree.unflatten(structure, leaves)
    return jax.jit(
        lambda arrays, *more: function(eqx.combine(arrays, rest), *more),
        compiler_options=compiler_options(),
    )

"""What an experiment is asked. A question gives its answer and the closest ways to be wrong."""

import abc
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jaxbandits.arms.families import Family
from jaxbandits.engine.policy import is_built_in
from jaxbandits.errors import InputError, suggest
from jaxbandits.kernels.layout import each_run
from jaxbandits.settings.confidence.alternatives import Alternatives, Arms, Cases

Means = Float[Array, " arms"]
Answer = Bool[Array, " arms"]


class Question(eqx.Module):
    """Its fields are its parameters, set from the suite file."""

    # The most arms that it takes: some questions have a case for each pair.
    most_arms: ClassVar[int] = 100
    # Whether it is given the spare arms of `arms/padding.py`, as most built-in questions are.
    pads: ClassVar[bool]

    @abc.abstractmethod
    def answer(self, means: Means) -> Answer:
        """The answer under these means, as a flag for each arm."""

    def closest(self, family: Family, means: Means, weights: Means) -> Float[Array, "cases arms"]:
        """The closest means with another answer, or a row for each way of getting one.

        Closest is by the sum of `weights * family.divergence(means, row)`.
        """
        raise NotImplementedError("a question should define closest(family, means, weights)")

    def leading(self, means: Means, bits: Array) -> Answer:
        """`answer`, with ties broken by the random `bits`."""
        return self.answer(means)

    def alternatives(
        self, family: Family, means: Means, weights: Means, answer: Answer
    ) -> Alternatives:
        rows = jnp.atleast_2d(self.closest(family, means, weights))
        everyone = Arms(lambda values: values[:, None]).moved(family, means, rows.T)
        return Alternatives(weights, Cases((everyone,), jnp.ones(len(rows), bool)))

    def witnesses(self, arms: int) -> tuple[int, int]:
        """How many sets of arms can, given the truth, be to blame for an error; and their size."""
        return 1, arms

    def count_divergences(self, arms: int) -> int:
        """About how many all its cases take."""
        return arms * arms

    def accepts(self, means: np.ndarray, answers: np.ndarray, rounding: Any) -> np.ndarray:
        """For each run, whether its answer is right. By default only `answer(means)` is.

        A question with several right answers defines this. It gets NumPy arrays of [arms, runs],
        and true means that tie on paper may differ by `rounding`.
        """
        towards = np.where(answers, rounding, -rounding) * (means < means.max(axis=0))
        # The built-in answers run on NumPy, which has nothing to compile.
        answer = self.answer if is_built_in(self) else partial(each_run, type(self).answer, self)
        truths = map(answer, (means, means + towards))  # type: ignore[arg-type]
        return np.any([(np.asarray(truth) == answers).all(axis=0) for truth in truths], axis=0)

    def bind(
        self, family: Family, span: tuple[float, float], arms: int, names: Sequence[str]
    ) -> Self:
        """The question with numbers for arms' names. Raises `InputError` if it cannot be asked.

        `span` is the range of the means, in the instance's own units.
        """
        return self

    def rescaled(self, origin: Any, unit: Any) -> Self:
        """The same question of rewards that are (reward - origin) / unit."""
        return self


def arm_number(arm: int | str, arms: int, names: Sequence[str], key: str) -> int:
    if isinstance(arm, str):
        if arm not in names:
            fix = suggest(arm, names) if names else "name the arms with `arms`, or use a number"
            raise InputError(f"problem.question.{key}: there is no arm {arm!r}; {fix}")
        return names.index(arm)
    if type(arm) is not int or not 0 <= arm < arms:
        raise InputError(
            f"problem.question.{key}: there is no arm {arm}; they count from 0 to {arms - 1}"
        )
    return arm


# Ways to lay arms out, for cases that run over one arm or over a pair of arms.
EACH = Arms(lambda values: values[None])
FIRST_OF_PAIR = Arms(lambda values: values[None, :, None])
SECOND_OF_PAIR = Arms(lambda values: values[None, None])


def marked(mask: Answer) -> Arms:
    """The one arm that `mask` marks, in every case."""
    return Arms(lambda values: jnp.where(mask, values, 0).sum(axis=0)[None, None])

"""The batched setting: what it accepts, and how its runs are set up and scored."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from jaxbandits.arms.epochs import EpochLaws, ReplayedExperiment
from jaxbandits.arms.families import Bernoulli, Gaussian
from jaxbandits.arms.laws import FamilyLaws, Laws
from jaxbandits.engine.episode import Luck
from jaxbandits.engine.policy import promises
from jaxbandits.errors import InputError
from jaxbandits.settings.base import (
    Column,
    Cost,
    Scores,
    Setting,
    Trial,
    check_resolution,
    ordered_sum,
)
from jaxbandits.settings.batched.episode import BatchedEpisode
from jaxbandits.settings.batched.policies import POLICIES
from jaxbandits.settings.batched.policy import BatchedPolicy, BayesianPolicy
from jaxbandits.settings.batched.problem import BatchedProblem
from jaxbandits.solvers.selection import selection_regret
from jaxbandits.validation import per_arm

MAX_CELLS = 100_000  # epochs times arms
MAX_CORRELATED_ARMS = 500
# Means and prior deviations in units of sigma. Past these, their squares leave float32.
_WIDEST, _NARROWEST = 1e6, 1e-9
_REACH = 1e6


class Batched(Setting[BatchedProblem]):
    """A few large batches, each split among the arms in advance; one arm is deployed at the end."""

    name = "batched"
    problem_type = BatchedProblem
    policy_type = BatchedPolicy
    policies = POLICIES
    columns: ClassVar = {
        "pulls": Column("int64", 1),
        "simple_regret": Column("float64"),
        "cumulative_regret": Column("float64"),
        "correct": Column("bool"),
    }
    records: ClassVar = {"allocation": {"allocation": Column("int64", 2)}}
    headline = "simple_regret"
    bound_columns: ClassVar = {"uniform_simple_regret": 0}
    probe_instances = (
        {"family": "bernoulli", "means": [0.2, 0.9, 0.1]},
        {"family": "gaussian", "means": [0.0, 2.0, -0.5]},
    )
    probe_problem: ClassVar = {"epochs": 4, "batch": 60}
    fault = (
        "returned a NaN score, or a split that is NaN, negative, all zero, "
        "or in whole units that do not add up to the batch"
    )
    revision = 1

    def fit(self, laws: Laws, problem: BatchedProblem) -> Laws | None:
        if laws.arms * problem.epochs > MAX_CELLS:
            raise InputError(f"epochs times arms is above the limit of {MAX_CELLS:,}")
        if isinstance(laws, ReplayedExperiment):
            if len(laws.effect) < problem.epochs:
                return None
            laws = laws.first(problem.epochs)
        if type(laws.family) not in (Gaussian, Bernoulli):
            raise InputError("family: the batched setting takes 'gaussian' and 'bernoulli' arms")
        if isinstance(laws, EpochLaws) and len(laws.means) != problem.epochs:
            raise InputError(
                f"means: has {len(laws.means)} rows for {problem.epochs} epochs; "
                "give one row for each epoch, or a plain list"
            )
        if problem.prior:
            mean = per_arm(problem.prior.mean, laws.arms, "problem.prior.mean")
            if isinstance(laws.family, Bernoulli) and not 0 <= mean.min() <= mean.max() <= 1:
                raise InputError("problem.prior.mean: should be between 0 and 1 for Bernoulli arms")
            ratio = per_arm(problem.prior.sd, laws.arms, "problem.prior.sd")
            ratio /= np.max(getattr(laws.family, "sigma", 1))
            if ratio.max() > _WIDEST or ratio.min() < _NARROWEST:
                raise InputError(
                    f"problem.prior.sd: should be between {_NARROWEST:g} and {_WIDEST:g} times "
                    "sigma; leave the prior out to have its scale learned"
                )
        return laws

    def check(self, policy: BatchedPolicy, laws: Laws, problem: BatchedProblem) -> None:
        if isinstance(family := laws.family, Gaussian):
            noise = family.sigma.min() / problem.batches.max() ** 0.5
            prior = problem.prior.mean if problem.prior else ()
            check_resolution(
                promises(policy, "unit_free"), laws.typical_means(), noise, _REACH, prior
            )
        if _correlated(policy) and problem.batches.max() == 1:
            raise InputError(
                'a batch of one unit cannot tell its arm from its epoch; set time_effects = "none"'
            )
        if _correlated(policy) and laws.arms > MAX_CORRELATED_ARMS:
            raise InputError(
                f"time effects are modelled for at most {MAX_CORRELATED_ARMS} arms; "
                'set time_effects = "none"'
            )

    def cost(
        self, policy: BatchedPolicy, laws: Laws, problem: BatchedProblem, record: tuple[str, ...]
    ) -> Cost:
        cells, arms = problem.epochs * laws.arms, laws.arms
        if not isinstance(policy, BayesianPolicy):
            return Cost(cells, 8 * cells, cells * (100 + problem.epochs))
        matrix = arms * arms if _correlated(policy) else arms
        hot = 2 * matrix + 64 * arms
        return Cost(hot, 8 * (cells + hot), problem.epochs * matrix * (300 + 10 * problem.epochs))

    def times(self, problem: BatchedProblem) -> np.ndarray:
        return np.arange(1, problem.epochs + 1)

    def trial(
        self,
        policy: BatchedPolicy,
        laws: Laws,
        problem: BatchedProblem,
        luck: Luck,
        record: tuple[str, ...],
    ) -> Trial:
        faced: Any = laws.realise(luck.instance)
        shape = (problem.epochs, laws.arms, luck.instance.shape[-1])
        means, sigma = np.broadcast_to(faced.means, shape), getattr(faced.family, "sigma", None)
        origin, unit = np.zeros(shape[-1]), np.ones(shape[-1])
        if sigma is not None:
            sigma = np.broadcast_to(sigma, shape)
            if promises(policy, "unit_free"):
                origin, unit = means[0].max(axis=0), sigma[0].max(axis=0)
            sigma = sigma / unit
        prior_mean = prior_sd = None
        if problem.prior:
            prior_mean = (np.full(laws.arms, problem.prior.mean)[:, None] - origin) / unit
            prior_sd = np.full(laws.arms, problem.prior.sd)[:, None] / unit
        batches = np.broadcast_to(problem.batches[:, None], shape[::2])
        episode = BatchedEpisode(
            policy,
            (means - origin) / unit,
            sigma,
            batches,
            prior_mean,
            prior_sd,
            luck.rewards,
            luck.policy,
        )
        return Trial(episode, lambda result: _score(means, result))

    def bounds(self, cases: Sequence[tuple[Any, BatchedProblem]]) -> list[dict[str, Any]]:
        return [{"uniform_simple_regret": _uniform_regret(*case)} for case in cases]

    def unit(self, laws: Laws) -> float:
        if isinstance(laws, ReplayedExperiment):
            return float(np.sqrt(laws.control_variance.mean()))
        return 1.0


def _uniform_regret(laws: Laws, problem: BatchedProblem) -> float | None:
    each = problem.batches / laws.arms
    # Whole units are as good as equal shares where they divide evenly, or are many.
    if not isinstance(laws.family, Gaussian) or np.any((each % 1 != 0) & (each < 100)):
        return None
    variance = np.broadcast_to(laws.family.sigma**2, (problem.epochs, laws.arms))
    noise = np.sqrt((variance / each[:, None]).sum(axis=0)) / problem.epochs
    mean, spread = np.zeros((2, laws.arms))
    if isinstance(laws, ReplayedExperiment):
        mean[1], spread[2:] = laws.effect.mean(), abs(laws.effect.mean())
    elif isinstance(laws, FamilyLaws | EpochLaws):
        mean = np.atleast_2d(laws.means).mean(axis=0)
    return selection_regret(mean, spread, noise)


def _correlated(policy: BatchedPolicy) -> bool:
    return isinstance(policy, BayesianPolicy) and policy.time_effects != "none"


def _score(means: np.ndarray, result: dict[str, np.ndarray]) -> Scores:
    lanes, units = np.arange(means.shape[-1]), result["units"].astype(np.int64)
    totals = ordered_sum(means)
    behind = means[:, totals.argmax(axis=0), lanes][:, None] - means
    regret = ordered_sum(behind[:, result["choice"], lanes]) / len(means)
    # Arms that tie on paper may differ by the rounding of their sums.
    tied = regret <= 4 * np.finfo(float).eps * np.abs(means).max(axis=(0, 1))
    curve = ordered_sum((units * behind).swapaxes(0, 1)).cumsum(axis=0)
    columns = {
        "pulls": units.sum(axis=0),
        "simple_regret": np.where(tied, 0, regret),
        "cumulative_regret": curve[-1],
        "correct": tied,
        "allocation": units,
    }
    return Scores(columns, {"cumulative_regret": curve})

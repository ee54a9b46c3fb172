"""The regret setting: what it accepts, and how its runs are set up and scored."""

import functools
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from jaxbandits.arms.bounded import Bounded
from jaxbandits.arms.families import Gaussian
from jaxbandits.arms.laws import DrawnLaws, Laws, StationaryLaws
from jaxbandits.engine.episode import Luck
from jaxbandits.engine.policy import promises
from jaxbandits.engine.pulls import Bandit, PullPolicy
from jaxbandits.errors import InputError
from jaxbandits.kernels.tables import Table
from jaxbandits.settings.base import (
    Column,
    Cost,
    Scores,
    Setting,
    Trial,
    check_resolution,
    ordered_sum,
)
from jaxbandits.settings.regret.episode import RegretEpisode
from jaxbandits.settings.regret.policies import POLICIES
from jaxbandits.validation import Spec

MAX_HORIZON = 2 * 10**9
MAX_TRACED_HORIZON = 10**7
# Thousands of rewards are summed in float32 before the sum is settled.
_REACH = 2000
_POINTS_PER_DECADE = 8
_POINTS_PER_SHAPE = 48
_NEEDS = {"bounded": "bounded rewards", "histogram": "bounded rewards of a built-in family"}


class RegretProblem(Spec):
    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON)]


class Regret(Setting[RegretProblem]):
    """One pull at a time, losing as little as possible to the best arm."""

    name = "regret"
    problem_type = RegretProblem
    policy_type = PullPolicy
    policies = POLICIES
    columns: ClassVar = {"pulls": Column("int64", 1), "regret": Column("float64")}
    records: ClassVar = {
        "trace": {"trace_arm": Column("int32", 1), "trace_reward": Column("float64", 1)}
    }
    headline = "regret"
    bound_columns = ("lai_robbins",)
    probe_instances = (
        {"family": "bernoulli", "means": [0.2, 0.9, 0.1]},
        {"family": "gaussian", "means": [0.0, 2.0, -0.5]},
        {"family": "poisson", "means": [0.5, 3.0, 0.0]},
        {"family": "exponential", "means": [1.0, 8.0, 0.5]},
        {
            "family": "finite",
            "support": [0, 0.5, 1],
            "probabilities": [[0.5, 0.5, 0], [0, 0.25, 0.75], [1, 0, 0]],
        },
    )
    probe_problem: ClassVar = {"horizon": 60}
    fault = "returned a NaN score or an arm that does not exist, or was paid NaN or infinity"
    revision = 1

    def check_problem(self, problem: RegretProblem, record: tuple[str, ...]) -> None:
        if "trace" in record and problem.horizon > MAX_TRACED_HORIZON:
            raise InputError(f'horizon: should be at most {MAX_TRACED_HORIZON:,} to record "trace"')

    def fit(self, laws: Laws, problem: RegretProblem) -> Laws:
        if not isinstance(laws, StationaryLaws | DrawnLaws):
            raise InputError("its means change by epoch, which only the batched setting allows")
        return laws

    def check(self, policy: PullPolicy, laws: Laws, problem: RegretProblem) -> None:
        if isinstance(laws.family, Gaussian) and not promises(policy, "unit_free"):
            check_resolution(policy, laws.typical_means(), laws.family.sigma.min(), _REACH)
        for feature in policy.needs:
            if not laws.family.offers(feature):
                need = _NEEDS.get(feature, f"a family that defines {feature}")
                raise InputError(f"it needs {need}, and these are {type(laws.family).__name__}")

    def cost(
        self, policy: PullPolicy, laws: Laws, problem: RegretProblem, record: tuple[str, ...]
    ) -> Cost:
        family, cells = laws.family, laws.arms
        if "histogram" in policy.keeps and isinstance(family, Bounded):
            cells *= len(family.support)
        held = (
            8 * (cells + laws.floats)
            + 4 * _POINTS_PER_SHAPE
            + 8 * problem.horizon * ("trace" in record)
        )
        return Cost(4 * laws.arms, held, problem.horizon * (cells + 4) * 10)

    def times(self, problem: RegretProblem) -> np.ndarray:
        return _times(problem.horizon)

    def trial(
        self,
        policy: PullPolicy,
        laws: Laws,
        problem: RegretProblem,
        luck: Luck,
        record: tuple[str, ...],
    ) -> Trial:
        faced: Any = laws.realise(luck.instance)
        means, times = faced.means, self.times(problem)
        gaps = means.max(axis=0) - means
        widest = np.maximum(gaps.max(axis=0), np.finfo(float).tiny)
        standard, origin, unit = faced.standard(promises(policy, "unit_free"))
        episode = RegretEpisode(
            Bandit(
                policy, standard, np.int32(problem.horizon), luck.rewards, luck.policy, laws.arms
            ),
            gaps / widest,
            Table(np.pad(times, (0, -len(times) % _POINTS_PER_SHAPE), mode="edge")),
            problem.horizon * ("trace" in record),
        )

        def score(result: dict[str, np.ndarray]) -> Scores:
            pulls = result["pulls"].astype(np.int64)
            curve = result["curve"][: len(times)] * widest
            curve[-1] = regret = ordered_sum(pulls * gaps)
            columns = {"pulls": pulls, "regret": regret}
            if "trace" in record:
                rewards = origin + unit * result["rewards"].astype(float)
                columns |= {"trace_arm": result["arms"], "trace_reward": rewards}
            return Scores(columns, {"regret": curve})

        return Trial(episode, score)

    def bounds(self, laws: Any, problem: RegretProblem) -> dict[str, Any]:
        means = laws.means
        gaps, distances = means.max() - means, laws.distance_to(means.max())
        if distances is None:
            return {"lai_robbins": None}
        worse = gaps > laws.rounding
        return {"lai_robbins": float((gaps[worse] / distances[worse]).sum())}


@functools.cache
def _times(horizon: int) -> np.ndarray:
    """Log-spaced times, the same whatever the horizon, and then the horizon."""
    grid = np.round(10 ** np.arange(0, 10, 1 / _POINTS_PER_DECADE)).astype(np.int64)
    return np.unique(np.minimum(grid, horizon))

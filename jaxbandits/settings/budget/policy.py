"""The bases of fixed-budget policies: those that follow a schedule, and those that do not."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

from jax import Array

from jaxbandits.arms.stats import ArmStats
from jaxbandits.engine.policy import Policy
from jaxbandits.engine.pulls import PullPolicy


class BudgetPolicy(Policy):
    """Spends at most the budget, and then names an arm."""


class Phase(NamedTuple):
    """Each survivor is pulled until it has `pulls` in all, and the best `keep` go on.

    They are ranked by the rewards after their first `since`.
    """

    pulls: int
    keep: int
    since: int = 0


class PhasePolicy(BudgetPolicy):
    """Drops arms by a schedule that is fixed in advance."""

    @abc.abstractmethod
    def schedule(self, arms: int, budget: int) -> Sequence[Phase]:
        """The phases, the last of which keeps one arm."""


class AdaptivePolicy(BudgetPolicy, PullPolicy):
    """Chooses one pull at a time, until the budget is spent."""

    def recommend(self, state: Any, arms: ArmStats) -> Array:
        """An arm's number, or a score for each arm."""
        return arms.mean

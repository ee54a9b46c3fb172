"""A policy's phases, checked and laid out as arrays."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.engine.policy import is_built_in
from jaxbandits.errors import InputError
from jaxbandits.kernels.tables import without_tables
from jaxbandits.settings.budget.policy import Phase, PhasePolicy


class Schedule(NamedTuple):
    """An entry for each phase. Neighbours that rank by the same rewards are merged."""

    pulls: Any
    keep: Any
    since: Any

    @property
    def entering(self) -> np.ndarray:
        """The survivors at the start of each phase but the first."""
        return self.keep[:-1]

    def spent(self, arms: int) -> int:
        return int((np.diff(self.pulls, prepend=0) * np.append(arms, self.entering)).sum())


def schedule_of(policy: PhasePolicy, arms: int, budget: int) -> Schedule:
    if any(isinstance(leaf, float) for leaf in jax.tree.leaves(policy)):
        raise InputError(
            "a schedule serves a whole block of runs, so its float parameters must be declared "
            "with equinox.field(static=True)"
        )
    # A user's schedule may read variables that have changed since.
    return (_known if is_built_in(policy) else _schedule)(without_tables(policy), arms, budget)


def _schedule(policy: PhasePolicy, arms: int, budget: int) -> Schedule:
    phases = np.array([Phase(*phase) for phase in policy.schedule(arms, budget)])
    if phases.dtype.kind != "i" or not len(phases):
        raise InputError("its schedule should list phases of whole numbers")
    pulls, keep, since = phases.T
    if (pulls <= since).any():
        raise InputError(f"{budget:,} pulls are too few to try all {arms:,} arms in each phase")
    rising = (np.diff(pulls) >= 0).all() and (np.diff(since, prepend=0) >= 0).all()
    if not (rising and (np.diff(keep, prepend=arms) <= 0).all() and keep[-1] == 1):
        raise InputError("in its schedule, `pulls` and `since` should rise, and `keep` fall to 1")
    last = np.append((np.diff(pulls) > 0) | (np.diff(since) > 0), True)
    schedule = Schedule(pulls[last], keep[last], since[last])
    if (spent := schedule.spent(arms)) > budget:
        raise InputError(f"its schedule spends {spent:,} pulls, of a budget of {budget:,}")
    return schedule


_known = functools.lru_cache(maxsize=256)(_schedule)

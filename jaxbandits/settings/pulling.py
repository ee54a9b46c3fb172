"""What the settings that pull one arm at a time ask of instances and policies."""

from typing import Any

import numpy as np

from jaxbandits.arms.bounded import Bounded, FiniteLaws
from jaxbandits.arms.families import Bernoulli, Exponential, Gaussian
from jaxbandits.arms.laws import DrawnLaws, Laws, StationaryLaws
from jaxbandits.arms.stats import PLAIN_TERMS
from jaxbandits.engine.policy import is_built_in, promises
from jaxbandits.errors import InputError
from jaxbandits.settings.resolution import (
    AT_THE_BEST,
    SAFE_TOSSES,
    Measurement,
    Turns,
    check_range,
    check_resolution,
    coin_variance,
    fix_for,
    once_for_each,
)

MAX_PULLS = 2 * 10**9
PULL_FAULT = "returned a NaN score or an arm that does not exist, or was paid NaN or infinity"
PROBE_INSTANCES: tuple[dict[str, Any], ...] = (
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

_NEEDS = {"bounded": "bounded rewards", "histogram": "bounded rewards of a built-in family"}


def stationary(laws: Laws) -> Laws:
    if not isinstance(laws, StationaryLaws | DrawnLaws):
        raise InputError(
            "its means change by epoch, segment or metric; only the batched setting allows that"
        )
    return laws


def check_rule(
    policy: Any,
    laws: Laws,
    centred: bool,
    pulls: int,
    level: Any = None,
    turns: Turns = AT_THE_BEST,
) -> None:
    """A `level` that the arms are compared to counts as the last arm in `turns`."""
    for feature in policy.needs:
        if not laws.family.offers(feature):
            need = _NEEDS.get(feature, f"a family that defines {feature}")
            raise InputError(f"it needs {need}, and these are {type(laws.family).__name__}")
    if type(laws.family) is Bernoulli and pulls <= SAFE_TOSSES:
        return  # suites may have very many instances
    _check_pulls(laws, centred, pulls, level, turns, fix_for(policy, laws.family, centred))


@once_for_each
def _check_pulls(laws: Laws, centred: bool, pulls: int, level: Any, turns: Turns, fix: str) -> None:
    faced = laws.typical()
    standard, origin, unit = faced.standard(centred)
    measured = measurement(standard, pulls, faced.rounding / unit)
    compared = measured if level is None else measured.with_level((level - origin) / unit)
    check_resolution(compared, fix, unit, turns)
    if isinstance(laws.family, Gaussian | Exponential):
        check_range(measured.sizes, measured.noise, fix)


def measurement(standard: Any, pulls: int, tie: float) -> Measurement:
    """Of standard laws whose rewards are drawn and added up one by one."""
    family, (means, noise) = standard.family, standard.moments()
    if type(family) is Bernoulli:
        noise = np.sqrt(coin_variance(means, pulls))
    few_values = isinstance(family, Bounded) and not family.rounded
    exact = type(family) is Bernoulli or (few_values and not any(np.mod(family.support, 2**-16)))
    terms, smooth = 1 if exact else PLAIN_TERMS, is_built_in(family) and not few_values
    shared = _running_totals(standard) if isinstance(standard, FiniteLaws) else 0.0
    return Measurement(means, np.abs(means), noise, pulls, terms, smooth, shared, tie)


def _running_totals(laws: FiniteLaws) -> np.ndarray:
    """Chances are held as running totals, and each one's rounding counts by the step to the next
    atom. A total that is all but 1 is rounded by no more than it falls short.
    """
    totals = laws.cumulative[:-1]
    return np.diff(laws.atoms) @ np.minimum(totals, 2**24 * np.abs(1 - totals))


def is_padded(policy: Any, laws: Laws) -> bool:
    return promises(policy, "pads") and is_built_in(laws.family)


def atoms_kept(policy: Any, laws: Laws) -> int:
    """How many counts a run keeps for each arm."""
    family = laws.family
    return len(family.support) if isinstance(family, Bounded) and "histogram" in policy.keeps else 1

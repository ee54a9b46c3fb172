"""What the settings that pull one arm at a time ask of instances and policies."""

from typing import Any

from jaxbandits.arms.bounded import Bounded
from jaxbandits.arms.families import Gaussian
from jaxbandits.arms.laws import DrawnLaws, Laws, StationaryLaws
from jaxbandits.engine.policy import is_built_in, promises
from jaxbandits.errors import InputError
from jaxbandits.settings.base import check_resolution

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

# Thousands of rewards are summed in float32 before the sum is settled.
UNCENTRED_REACH = 2000
_NEEDS = {"bounded": "bounded rewards", "histogram": "bounded rewards of a built-in family"}


def stationary(laws: Laws) -> Laws:
    if not isinstance(laws, StationaryLaws | DrawnLaws):
        raise InputError(
            "its means change by epoch, segment or metric; only the batched setting allows that"
        )
    return laws


def check_rule(policy: Any, laws: Laws, centred: bool) -> None:
    if isinstance(laws.family, Gaussian) and not centred:
        check_resolution(False, laws.typical_means(), laws.family.sigma.min(), UNCENTRED_REACH)
    for feature in policy.needs:
        if not laws.family.offers(feature):
            need = _NEEDS.get(feature, f"a family that defines {feature}")
            raise InputError(f"it needs {need}, and these are {type(laws.family).__name__}")


def is_padded(policy: Any, laws: Laws) -> bool:
    return promises(policy, "pads") and is_built_in(laws.family)


def atoms_kept(policy: Any, laws: Laws) -> int:
    """How many counts a run keeps for each arm."""
    family = laws.family
    return len(family.support) if isinstance(family, Bounded) and "histogram" in policy.keeps else 1

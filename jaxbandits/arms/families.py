"""Reward families: all that a policy knows of the rewards before it sees any."""

import math
from typing import Any, ClassVar

import equinox as eqx


class Family(eqx.Module):
    """A family of laws, indexed by their mean. Its fields are known to policies, one per arm."""

    mean_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)


class Gaussian(Family):
    sigma: Any = 1.0


class Bernoulli(Family):
    mean_range: ClassVar[tuple[float, float]] = (0.0, 1.0)


FAMILIES: dict[str, type[Family]] = {"gaussian": Gaussian, "bernoulli": Bernoulli}

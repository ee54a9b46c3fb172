"""The truth about an instance's arms, which no policy sees.

Laws hold float64 arrays on the host. Several of one shape stack along a last axis over runs.
"""

import abc
from typing import TYPE_CHECKING, Any, ClassVar

import equinox as eqx
import numpy as np
from scipy import special

from jaxbandits.arms.families import Family
from jaxbandits.kernels.streams import host_uniforms


class Laws(eqx.Module):
    if TYPE_CHECKING:

        @property
        def family(self) -> Family: ...

    else:
        family: eqx.AbstractVar[Family]

    @property
    @abc.abstractmethod
    def arms(self) -> int: ...

    def realise(self, key: np.ndarray) -> "Laws":
        """The laws that each run faces, given the runs' instance keys."""
        return self


class FamilyLaws(Laws):
    """Arms from a one-parameter family."""

    family: Family
    means: Any

    @property
    def arms(self) -> int:
        return len(self.means)


class DrawnLaws(Laws):
    """Arms from a one-parameter family, whose means each run draws for itself."""

    QUANTILES: ClassVar[dict[str, Any]] = {
        "uniform": lambda u, low, high: low + (high - low) * u,
        "normal": lambda u, mean, sd: mean + sd * special.ndtri(u),
        "beta": lambda u, a, b: special.betaincinv(a, b, u),
        "gamma": lambda u, shape, scale: scale * special.gammaincinv(shape, u),
    }

    family: Family
    draw: str
    parameters: dict[str, np.ndarray]

    @property
    def arms(self) -> int:
        return len(next(iter(self.parameters.values())))

    def quantiles(self, chances: np.ndarray) -> np.ndarray:
        return self.QUANTILES[self.draw](chances, **self.parameters)

    def realise(self, key: np.ndarray) -> FamilyLaws:
        return FamilyLaws(self.family, self.quantiles(host_uniforms(key, self.arms)))

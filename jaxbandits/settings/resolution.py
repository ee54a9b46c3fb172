"""The one rule for what float32 can simulate. Every setting refuses what breaks it.

Two arms differ by their gap, or by the least standard error that a run can reach if that is more.
Rounding must stay far below that difference, so the numbers that a run holds for the two may be at
most `REACH` times as large. docs/suites.md has examples.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.arms.families import Exponential, Family, Gaussian, Poisson
from jaxbandits.engine.policy import promises
from jaxbandits.errors import InputError
from jaxbandits.validation import Spec

# float32 has 24 bits, so a mean is then rounded by at most 1/128 of the difference.
REACH = 2**17
# Past these, squares and precisions leave float32.
_SMALLEST, _LARGEST, _MOST_DEVIATIONS = 1e-12, 1e12, 1e16


class Measurement(NamedTuple):
    """How a run measures the arms. Arrays have an entry for each arm, all in one unit."""

    means: np.ndarray
    # The largest number that the run holds for each arm, once centred.
    sizes: np.ndarray
    # The deviation of one observation, and how many there are in all.
    noise: np.ndarray
    observations: int
    # How many observations are added up in plain float32, and whether their noise is spread over
    # all values. If it is, and is wider than the sum's steps, its roundings cancel out.
    terms: int = 1
    smooth: bool = True
    # The largest number that is rounded along with every arm's, in a sampler or a model.
    shared: float = 0.0
    # What scoring in float64 takes for a tie.
    tie: float = 0.0

    def with_level(self, mean: float) -> "Measurement":
        """With a fixed level that the arms are compared to, as one more arm."""
        sizes, noise = np.append(self.sizes, 0), np.append(self.noise, 0)
        return self._replace(means=np.append(self.means, mean), sizes=sizes, noise=noise)


def coin_variance(rates: np.ndarray, trials: Any) -> np.ndarray:
    """With a floor, since no run can measure a rate more finely than by one outcome."""
    return np.abs(rates * (1 - rates)) + 1 / trials


def check_resolution(
    measured: Measurement,
    fix: str,
    unit: float = 1.0,
    *,
    ranked: bool = False,
    anywhere: bool = False,
) -> None:
    """Refuses arms that float32 cannot tell from the best one.

    If `ranked`, each must be told from the next. If the answer may turn `anywhere`, and not only
    where two means meet, no more than one observation's noise may be lost either. A value of 1
    is `unit` to the user.
    """
    means, sizes, noise, observations, terms, smooth, shared, tie = measured
    cancels = smooth & (sizes * terms <= 2**23 * noise)
    held = np.maximum(sizes * np.where(cancels, 1, max(terms / 4, 1)), shared)
    order = np.argsort(means)
    worse, better = order[:-1], order[1:] if ranked or anywhere else order[-1:]
    gaps, both = means[better] - means[worse], noise[better] + noise[worse]
    held = np.maximum(held[better], held[worse])
    # Constant arms that tie on paper have no standard error to stand in for their gap.
    apart = gaps > np.where(both > 0, 0, 1e-14 * sizes[better])
    finest = np.where(apart, np.maximum(gaps, both / observations**0.5), np.inf)
    if anywhere:
        finest = np.where(both > 0, np.minimum(finest, both), finest)
    if (lost := held > REACH * finest).any():
        raise InputError(
            f"its runs hold numbers of {held[lost][-1] * unit:.3g}, too much for float32 to "
            f"resolve differences of {finest[lost][-1] * unit:.3g}; {fix}"
        )
    if 8 * tie > finest.min(initial=np.inf):
        raise InputError(
            f"its means are so far from 0 that even float64 cannot resolve differences of "
            f"{finest.min() * unit:.3g}; subtract a constant from them, and from any range"
        )


def once_for_each(check: Callable[..., None]) -> Callable[..., None]:
    """Remembers which laws have passed `check(laws, *how)`, since most policies ask alike."""
    passed: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()

    def remembering(laws: Any, *how: Any) -> None:
        # A problem has no hash, and lives as long as the laws of its suite.
        key = id(laws), *(id(one) if isinstance(one, Spec) else one for one in how)
        if key not in passed:
            check(laws, *how)
            passed[key] = laws

    return remembering


def fix_for(policy: Any, family: Family, centred: bool) -> str:
    """What to do about arms that float32 cannot resolve."""
    if isinstance(family, Poisson):
        return "use Gaussian arms with the same deviations"
    if family.bounded:
        return "use a shorter experiment, means that lie further apart, or a narrower range"
    if not isinstance(family, Gaussian | Exponential):
        return "in a family of your own, centre them"
    if centred:
        return "bring the means, a prior's too, or the sigmas closer together"
    promise = "" if promises(policy, "unit_free") else ", or set unit_free = True in the policy"
    return f"centre and scale the means{promise}"


def check_range(sizes: Any, noise: np.ndarray, fix: str) -> None:
    """Refuses unbounded rewards whose squares would leave float32, in the unit that runs use."""
    if noise.min() < _SMALLEST or noise.max() > _LARGEST:
        raise InputError(
            f"its rewards' deviations should lie between {_SMALLEST:g} and {_LARGEST:g} for "
            f"float32, not from {noise.min():.3g} to {noise.max():.3g}; {fix}"
        )
    if (deviations := np.max(sizes) / noise.min()) > _MOST_DEVIATIONS:
        raise InputError(
            f"its runs hold numbers of {deviations:.3g} deviations, too much for float32; {fix}"
        )

"""The one rule for what float32 can simulate. Every setting refuses what breaks it.

Two arms differ by their gap, or by the least standard error that a run can reach if that is more.
Rounding must stay far below that difference, so the numbers that a run holds for the two may be at
most `REACH` times as large. docs/suites.md has examples.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxbandits.errors import InputError

# float32 has 24 bits, so a mean is then rounded by at most 1/128 of the difference.
REACH = 2**17
# Past these, squares and precisions leave float32.
_SMALLEST, _LARGEST, _MOST_DEVIATIONS = 1e-12, 1e12, 1e16

USE_UNIT_FREE = "centre and scale the means, or set unit_free = True in the policy"


class Measurement(NamedTuple):
    """How a run measures the arms. Arrays have an entry for each arm, all in one unit."""

    means: np.ndarray
    # The largest number that the run holds for each arm, once centred.
    sizes: np.ndarray
    # The deviation of one observation, and how many there are in all.
    noise: np.ndarray
    count: int
    # How many observations are added up in plain float32, and whether their noise is spread over
    # all values. If it is, and is wider than the sum's steps, its roundings cancel out.
    terms: int = 1
    smooth: bool = True
    # What scoring in float64 takes for a tie.
    tie: float = 0.0

    def with_level(self, mean: float, size: float) -> "Measurement":
        """With a fixed level that the arms are compared to, as one more arm."""
        means, sizes = np.append(self.means, mean), np.append(self.sizes, size)
        return self._replace(means=means, sizes=sizes, noise=np.append(self.noise, 0))


def check_resolution(
    measured: Measurement, fix: str, *, ranked: bool = False, anywhere: bool = False
) -> None:
    """Refuses arms that float32 cannot tell from the best one.

    If `ranked`, each must be told from the next. If the answer may turn `anywhere`, and not only
    where two means meet, no more than one observation's noise may be lost either.
    """
    means, sizes, noise, count, terms, smooth, tie = measured
    cancels = smooth & (sizes * terms <= 2**23 * noise)
    held = sizes * np.where(cancels, 1, max(terms / 4, 1))
    order = np.argsort(means)
    worse, better = order[:-1], order[1:] if ranked or anywhere else order[-1:]
    gaps, both = means[better] - means[worse], noise[better] + noise[worse]
    finest = np.where(gaps > 0, np.maximum(gaps, both / count**0.5), np.inf)
    if anywhere:
        finest = np.where(both > 0, np.minimum(finest, both), finest)
    if (lost := np.maximum(held[better], held[worse]) > REACH * finest).any():
        size = np.maximum(sizes[better], sizes[worse])[lost][-1]
        raise InputError(
            f"its runs hold numbers up to {size:.3g}, too much for float32 to resolve "
            f"differences of {finest[lost][-1]:.3g}; {fix}"
        )
    if 8 * tie > finest.min(initial=np.inf):
        raise InputError(
            f"its means are so far from 0 that even float64 cannot resolve differences of "
            f"{finest.min():.3g}; subtract a constant from them"
        )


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

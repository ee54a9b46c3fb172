"""Many roots at once, on the host, in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

_HUGE = 1e300


def rising_root(function: Callable[[np.ndarray], Any], low: Any, high: Any) -> np.ndarray:
    """Where each element of a rising function is zero, or else the end that comes nearest.

    `function` always gets a whole array of the ends' shape, so it may close over others. Where it
    gives NaN, so does this.
    """
    from scipy.optimize import elementwise  # slow to import, and most settings never come here

    low, high = (np.array(end, float) for end in np.broadcast_arrays(low, high))
    points = low.ravel().copy()

    def some(values: np.ndarray, which: np.ndarray) -> np.ndarray:
        which = which.astype(np.intp)
        points[which] = values
        found = np.ravel(function(points.reshape(low.shape)))[which]
        return np.clip(found, -_HUGE, _HUGE)

    with np.errstate(all="ignore"):
        found = elementwise.find_root(
            some,
            (low.ravel(), high.ravel()),
            args=(np.arange(low.size),),
            tolerances={"xatol": 1e-14, "xrtol": 1e-14, "fatol": 0, "frtol": 0},
        )
    at_low, at_high = (values.reshape(low.shape) for values in found.f_bracket)
    nearest = np.where((at_low >= 0) | (low == high), low, np.where(at_high <= 0, high, np.nan))
    return np.where(
        (found.success & (low < high).ravel()).reshape(low.shape),
        found.x.reshape(low.shape),
        nearest,
    )

"""How far a Gaussian random walk may stray at each look: Lan and DeMets's boundaries.

The walk takes one step in each epoch, with the epoch's traffic as its variance. A boundary depends
on the epochs up to its own alone, so later data never change what an earlier look showed.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import special

# The part of the risk that is kept for epochs past the planned ones.
RESERVE = 0.1
# The part that is spent in proportion to the traffic. O'Brien and Fleming's rule alone would ask
# for six standard errors in the first of six epochs; with this it is four, at almost no cost later.
_EVEN_PART = 0.02
_FINEST, _COARSEST, _WIDTH = 400, 40, 7


def spent(progress: np.ndarray, risk: float, reserve: float = RESERVE) -> np.ndarray:
    """How much of `risk` may have been taken once this part of the planned traffic has run."""
    planned, within = (1 - reserve) * risk, np.minimum(progress, 1)
    fleming = 2 * special.ndtr(special.ndtri(planned / 2) / np.sqrt(within))
    later = reserve * risk * (1 - within / progress)
    return (1 - _EVEN_PART) * fleming + _EVEN_PART * planned * within + later


@dataclass(frozen=True)
class Looks:
    """The epochs so far."""

    traffic: np.ndarray
    progress: np.ndarray  # the part of the planned traffic that each was planned to complete
    reserve: float = RESERVE

    def critical(self, traffic: np.ndarray, risk: float) -> np.ndarray:
        """The standard errors by which a walk that has seen so much `traffic` may err upwards.

        A pair of arms that missed some epochs has a walk that is not so far along.
        """
        ran = self.traffic > 0
        if not ran.any():
            return np.full(np.shape(traffic), np.inf)
        allowed = np.diff(spent(self.progress[ran], risk, self.reserve), prepend=0)
        walk, boundaries = _START, []
        for size, chance in zip(self.traffic[ran].tolist(), allowed.tolist(), strict=True):
            walk = _step(walk, size, chance)
            boundaries.append(walk.boundary)
        return np.interp(traffic, self.traffic[ran].cumsum(), boundaries)


@dataclass(frozen=True, eq=False)
class _Walk:
    """The law of the paths that have not crossed yet, on a grid of equal cells."""

    variance: float
    edges: np.ndarray
    mass: np.ndarray
    boundary: float  # the last one, in standard deviations


_START = _Walk(0.0, np.zeros(2), np.ones(1), np.inf)


@functools.lru_cache(maxsize=4096)
def _step(walk: _Walk, variance: float, chance: float) -> _Walk:
    """One more step, and the boundary that a path first crosses there with this `chance`."""
    deviation, total = np.sqrt(variance), np.sqrt(walk.variance + variance)
    # Powers of two keep the grid the same from most steps to the next.
    cell = 2 ** np.floor(np.log2(np.clip(deviation / 4, total / _FINEST, total / _COARSEST)))

    def grid(reach: float) -> np.ndarray:
        cells = np.ceil(_WIDTH * reach / cell)
        return cell * np.arange(-cells - 0.5, cells + 1)

    edges = grid(total)
    if walk is _START:
        mass = 1.0 * (np.arange(len(edges) - 1) == len(edges) // 2 - 1)
    else:
        # Summed from the top, where the small chances that matter are.
        above = np.append(walk.mass[::-1].cumsum()[::-1], 0)
        mass = -np.diff(np.interp(edges, walk.edges, above))
    middles, low, high = edges[1:] - cell / 2, 0.0, 2 * _WIDTH * total
    for _ in range(24):
        boundary = (low + high) / 2
        crossing = mass @ special.ndtr((middles - boundary) / deviation)
        low, high = (boundary, high) if crossing > chance else (low, boundary)
    moves = -np.diff(special.ndtr(-grid(deviation) / deviation))
    mass = np.convolve(mass, moves, "same") * np.clip((high - edges[:-1]) / cell, 0, 1)
    return _Walk(total**2, edges, mass, high / total)

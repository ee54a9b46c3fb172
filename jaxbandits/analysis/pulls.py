"""Where the pulls went."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.analysis.intervals import t_margin


class Pulls(NamedTuple):
    """For each arm, over the runs of one policy on one instance."""

    mean: np.ndarray
    # Of all the runs' pulls together, and the reach of its 95% interval, by the delta method.
    share: np.ndarray
    margin: np.ndarray


def summarise_pulls(pieces: Iterable[np.ndarray]) -> Pulls:
    """Each piece has a row for each of some runs."""
    runs = 0
    sums: Any = 0.0
    for pulls in pieces:
        own, length = pulls.astype(float), pulls.sum(axis=1, keepdims=True, dtype=float)
        terms = np.broadcast_arrays(own, own**2, own * length, length**2)
        runs, sums = runs + len(own), sums + np.array([term.sum(axis=0) for term in terms])
    total, squares, products, lengths = sums
    share = total / total.sum()
    scatter = np.maximum(squares - 2 * share * products + share**2 * lengths, 0)
    error = np.sqrt(scatter * runs / max(runs - 1, 1)) / total.sum()
    return Pulls(total / runs, share, t_margin(runs) * error)

"""The split that proves a best arm soon: to the leader, and to the arms that may yet beat it."""

import numpy as np
from scipy import special

from jaxbandits.live.effects import Effects
from jaxbandits.live.tallies import ratio

# The part that is spread equally. An epoch in which an arm has few units adds as much noise to
# its comparisons as any other and little signal, so steady shares prove more than sharp ones.
_EVEN = 0.5
# Between these leads, in standard errors over the nearest rival, proof becomes a matter of time,
# and up to so much of the batch goes straight to the leader.
_LIKELY, _CLEAR, _MOST_TO_THE_LEADER = 2.5, 4.0, 0.6


def top_two_shares(effects: Effects, leader: np.ndarray, playing: np.ndarray) -> np.ndarray:
    """Arms by runs, as are the flags. `effects` are the overall ones."""
    estimate, covariance = effects.estimate[:, 0].T, effects.covariance[:, 0]
    own = np.einsum("raa->ar", covariance)
    apart = own + (own * leader).sum(axis=0) - 2 * np.einsum("rab,br->ar", covariance, leader)
    rivals = playing & ~leader
    behind = ((estimate * leader).sum(axis=0) - estimate) / np.sqrt(np.where(rivals, apart, 1))
    behind = np.where(rivals, np.clip(behind, 0, 30), np.inf)
    threat = special.ndtr(-behind)
    leading = np.minimum(1 / (1 + (threat / (1 - threat)).sum(axis=0)), 0.5)
    shares = leading * leader + (1 - leading) * ratio(threat, threat.sum(axis=0))
    shares = (1 - _EVEN) * shares / shares.sum(axis=0) + _EVEN * playing / playing.sum(axis=0)
    direct = np.interp(behind.min(axis=0), [_LIKELY, _CLEAR], [0, _MOST_TO_THE_LEADER])
    return (1 - direct) * shares + direct * leader


def in_whole_units(shares: np.ndarray, batch: int, floors: np.ndarray) -> np.ndarray:
    """At least the `floors`, and the rest as near to `shares` as they leave room for."""
    beyond = np.maximum(shares * batch - floors[:, None], 0)
    return floors[:, None] + apportioned(beyond, np.asarray(batch - floors.sum()))


def apportioned(weights: np.ndarray, total: np.ndarray) -> np.ndarray:
    """`total` in whole parts along the first axis. A weight of zero gets nothing."""
    running = weights.cumsum(axis=0)
    edges = np.round(ratio(running, running[-1]) * total).astype(np.int64)
    return np.diff(edges, axis=0, prepend=0)

"""The arms' effects and means, with each epoch's level taken out by least squares."""

from typing import NamedTuple

import numpy as np

from jaxbandits.live.design import Design
from jaxbandits.live.lifts import Evidence
from jaxbandits.live.tallies import ratio

# The degrees of freedom with which results are taken to scatter no more than their noise.
_STEADY_WEIGHT = 20.0
# An epoch counts in full towards an arm's mean down to this part of an equal share.
_FULL_SHARE = 0.2


class Effects(NamedTuple):
    """Right for differences between arms. More is better."""

    estimate: np.ndarray  # runs by columns by arms
    covariance: np.ndarray

    def overall(self, shares: np.ndarray) -> "Effects":
        return Effects(
            np.einsum("rsa,s->ra", self.estimate, shares)[:, None],
            np.einsum("rsab,s->rab", self.covariance, shares**2)[:, None],
        )


def _information(weight: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """About the effects, from weights of shape [..., epochs, arms]."""
    arms, own = weight.shape[-1], weight.sum(axis=-2)
    shared = weight.swapaxes(-1, -2) @ ratio(weight, weight.sum(axis=-1, keepdims=True))
    # Pinning the effects' mean changes no difference, and conditions the matrix well.
    pin = own.mean(axis=-1)[..., None, None] / arms
    return np.eye(arms) * (own + ridge[..., None])[..., None] - shared + pin


def _centred(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    total = (weight * values).sum(axis=-1, keepdims=True)
    return values - ratio(total, weight.sum(axis=-1, keepdims=True))


def scatter(
    means: np.ndarray, weight: np.ndarray, ridge: np.ndarray
) -> tuple[Effects, np.ndarray, np.ndarray]:
    """The fit to [..., epochs, arms], the weighted squares that it leaves, and their freedom."""
    covariance = np.linalg.inv(_information(weight, ridge))
    results = _centred(means, weight)
    estimate = (covariance @ (weight * results).sum(axis=-2)[..., None])[..., 0]
    squares = (weight * _centred(results - estimate[..., None, :], weight) ** 2).sum(axis=(-1, -2))
    seen = weight > 0
    fitted = seen.any(axis=-1).sum(axis=-1) + seen.any(axis=-2).sum(axis=-1) - 1
    freedom = np.maximum(seen.sum(axis=(-1, -2)) - fitted, 0) * seen.any(axis=(-1, -2))
    return Effects(estimate, covariance), squares, freedom


def fit_effects(design: Design, evidence: Evidence) -> Effects:
    """On the first metric, in each segment. An arm without data counts as having had one unit."""
    own = np.s_[..., : len(design.first_metric), :]
    weight = (evidence.tallies.units / evidence.noise.cautious)[own].transpose(3, 2, 0, 1)
    means = design.sign * evidence.tallies.means[own].transpose(3, 2, 0, 1)
    if design.options.time_effects == "none":
        total = weight.sum(axis=2, keepdims=True)
        means, weight = ratio((weight * means).sum(axis=2, keepdims=True), total), total
    effects, squares, freedom = scatter(means, weight, 1 / evidence.noise.pooled[own].T)
    if design.options.time_effects != "per_arm":
        return effects
    drift = np.maximum((squares + _STEADY_WEIGHT) / (freedom + _STEADY_WEIGHT), 1)
    return effects._replace(covariance=effects.covariance * drift[:, :, None, None])


def arm_means(design: Design, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """For one run: each arm's mean over all the traffic so far, and its variance."""
    tallies, noise = evidence.tallies, evidence.noise
    mean, variance = np.zeros((2, len(design.arms)))
    for column, share in enumerate(design.first_metric):
        tables = (one[:, :, column, 0] for one in (tallies.units, tallies.means, noise.cells))
        own, doubt = _means_in_a_column(*tables)
        # An arm that a segment never saw is known there as well as from one unit.
        mean += share * np.where(np.isnan(own), tallies.levels[column, 0], own)
        variance += share**2 * np.where(np.isnan(own), noise.pooled[column, 0], doubt)
    seen = tallies.units[:, :, : len(design.first_metric)].any(axis=(0, 2, 3))
    return np.where(seen, mean, np.nan), variance


def _means_in_a_column(
    units: np.ndarray, means: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Epochs count by their traffic. An arm's own units follow its luck, and would bias it.

    Where it had few units or none, the other arms supply that epoch's level.
    """
    arms, traffic = units.shape[1], units.sum(axis=1, keepdims=True)
    pooled = ratio((units * cells).sum(axis=1, keepdims=True), traffic)
    weight = np.minimum(traffic, units * arms / _FULL_SHARE)
    inverse = np.linalg.pinv(_information(weight, np.zeros(())), 1e-12, hermitian=True)
    within, part = ratio(weight, weight.sum(axis=1, keepdims=True)), ratio(traffic, traffic.sum())
    # Levels are allowed for as far as they clearly move, since their noise too has steered shares.
    effects = inverse @ (weight * _centred(means, weight)).sum(axis=0)
    precision = ratio(np.ones(1), ratio(within**2 * pooled, units).sum(axis=1))
    moves = precision @ _centred((within * (means - effects)).sum(axis=1), precision) ** 2
    moving = ratio(np.maximum(moves - 2 * np.count_nonzero(traffic), 0), moves)
    mean, variance = np.full((2, arms), np.nan)
    for arm in np.flatnonzero(units.any(axis=0)):
        response = inverse[arm] - inverse @ (part * within).sum(axis=0)
        # An arm that always ran alone cannot be told from its epochs' levels.
        allowed = moving * (within[units[:, arm] > 0, arm] < 1).any()
        parts = allowed * (part * within + weight * _centred(response, weight))
        parts[:, arm] += (1 - allowed) * weight[:, arm] / weight[:, arm].sum()
        mean[arm] = (parts * means).sum()
        variance[arm] = max((ratio(parts**2, units) * one).sum() for one in (cells, pooled))
    return mean, variance

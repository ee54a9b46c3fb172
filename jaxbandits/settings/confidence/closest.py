"""The closest means at which some arms have caught up with others."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.arms.empirical import k_inf_and_slope
from jaxbandits.arms.families import Bernoulli, Family, Gaussian, Poisson
from jaxbandits.kernels.arrays import materialise
from jaxbandits.settings.confidence.alternatives import Arms, Side, side

_SCANNED = 24


def pooled(
    family: Family, means: Array, weights: Array, one: Arms, other: Arms
) -> tuple[Side, Side]:
    """Two arms moved to their weighted mean."""
    if isinstance(family, Gaussian):
        weights = weights / family.sigma**2
    share = other.take(weights) / (one.take(weights) + other.take(weights))
    start = one.take(means)
    middle = materialise(start + share * (other.take(means) - start))
    return side(one, family, means, middle), side(other, family, means, middle)


def meeting(
    family: Family, means: Array, weights: Array, rising: Arms, falling: Arms, margin: Any = 0.0
) -> tuple[Side, Side]:
    """All of `rising` at or above some level, and all of `falling` at or below it plus `margin`."""
    low = jnp.where(rising.present, rising.take(means), jnp.inf).min(axis=0)
    high = jnp.where(falling.present, falling.take(means), -jnp.inf).max(axis=0) - margin
    least, most = (
        family.mean_range[0] - jnp.minimum(margin, 0),
        family.mean_range[1] - jnp.maximum(margin, 0),
    )
    low, high = (jnp.clip(end, least, most) for end in (low, jnp.maximum(high, low)))

    def moves(level: Array) -> list[tuple[Arms, Array]]:
        up = jnp.maximum(rising.take(means), level[None])
        return [(rising, up), (falling, jnp.minimum(falling.take(means), (level + margin)[None]))]

    def slope(level: Array) -> Array:
        return sum(
            _sum(arms, _pull(family, means, weights, arms, moved)) for arms, moved in moves(level)
        )  # type: ignore[return-value]

    low, high = jnp.broadcast_arrays(low, high)
    low, high = _least(family, means, weights, moves, slope, low, high, 14)
    # Each side is priced at its own end of the bracket, so the cost is never overstated.
    return side(rising, family, means, moves(low)[0][1]), side(
        falling, family, means, moves(high)[1][1]
    )


def balanced(
    family: Family, means: Array, weights: Array, last: Arms, rising: Arms, *falling: Arms
) -> tuple[Side, ...]:
    """Single arms, moved until `last` and `rising` add up to the `falling` ones.

    At the closest point all pull back with one force. The others follow it in closed form, which
    needs a variance that is quadratic in the mean, and `last` makes up the rest.
    """
    gap = sum(arms.take(means) for arms in falling) - last.take(means) - rising.take(means)
    gap = jnp.maximum(gap, 0)

    def follow(arms: Arms, force: Array) -> Array:
        """Solves weight * move = force * variance(mean + move)."""
        own, mean = jax.tree.map(arms.take, family), arms.take(means)

        def with_slope(mean: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda x: own.variance(x) + 0 * x, (mean,), (jnp.ones_like(mean),))

        (variance, slope), (_, bend) = jax.jvp(with_slope, (mean,), (jnp.ones_like(mean),))
        ease = force / arms.take(weights)
        a, b, c = ease * bend / 2, 1 - ease * slope, ease * variance
        root = jnp.sqrt(jnp.maximum(b * b - 4 * a * c, 0))
        move = jnp.where(b > 0, 2 * c / (b + root), (b - root) / (2 * a))
        return jnp.clip(
            mean + jnp.clip(jnp.nan_to_num(jnp.abs(move)), 0, gap) * jnp.sign(force),
            *family.mean_range,
        )

    def moves(log_force: Array) -> list[tuple[Arms, Array]]:
        force = jnp.exp(log_force)[None]
        others = [
            (rising, follow(rising, force)),
            *((arms, follow(arms, -force)) for arms in falling),
        ]
        left = gap - sum(jnp.abs(moved - arms.take(means)) for arms, moved in others)
        return [
            (last, jnp.minimum(last.take(means) + jnp.maximum(left, 0), family.mean_range[1])),
            *others,
        ]

    def slope(log_force: Array) -> Array:
        (_, moved), *others = moves(log_force)
        made = sum(jnp.abs(to - arms.take(means)) for arms, to in others)
        # At the end of its range `last` can make up nothing, so the others must move further.
        stuck = (moved >= family.mean_range[1]) & (made < gap)
        return jnp.where(
            stuck, -1, jnp.exp(log_force) - _pull(family, means, weights, last, moved)
        )[0]

    # Were the variances fixed, the force would be the gap over the total ease.
    ease = sum(
        (jax.tree.map(arms.take, family).variance(arms.take(means)) + gap * gap)
        / arms.take(weights)
        for arms in (last, rising, *falling)
    )
    guess = jnp.log(gap / (ease + 1e-30) + 1e-20)[0]
    _, log_force = _least(family, means, weights, moves, slope, guess - 4, guess + 20, 20)
    return tuple(side(arms, family, means, moved) for arms, moved in moves(log_force))


def nonparametric(
    support: Array, laws: Array, weights: Array, rising: Arms, falling: Arms
) -> tuple[Side, Side]:
    """Two laws on [0, 1], each moved by K_inf to a common mean. `laws` is [atoms, arms, ...]."""
    support = jnp.broadcast_to(support, laws.shape)
    low_atoms, low_law, high_atoms, high_law = (
        materialise(jax.vmap(arms.take)(values))
        for arms in (rising, falling)
        for values in (support, laws)
    )

    def distances(level: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        return k_inf_and_slope(low_atoms, low_law, level), k_inf_and_slope(
            1 - high_atoms, high_law, 1 - level
        )

    def slope(level: Array) -> Array:
        (_, up), (_, down) = distances(level)
        return rising.take(weights) * up - falling.take(weights) * down

    low, high = jnp.broadcast_arrays((low_atoms * low_law).sum(0), (high_atoms * high_law).sum(0))
    low, high = _bisect(slope, low, jnp.maximum(high, low), 10 if low.dtype == jnp.float32 else 30)
    return Side(rising, low, distances(low)[0][0]), Side(falling, high, distances(high)[1][0])


def _sum(arms: Arms, terms: Array) -> Array:
    return jnp.where(arms.present, terms, 0).sum(axis=0)


def _pull(family: Family, means: Array, weights: Array, arms: Arms, moved: Array) -> Array:
    """The slope of an arm's weighted divergence, where it has been moved to."""
    move = moved - arms.take(means)
    variance = jax.tree.map(arms.take, family).variance(moved)
    return jnp.where(move == 0, 0, arms.take(weights) * move / variance)


def _least(
    family: Family,
    means: Array,
    weights: Array,
    moves: Callable[[Array], list[tuple[Arms, Array]]],
    slope: Callable[[Array], Array],
    low: Array,
    high: Array,
    steps: int,
) -> tuple[Array, Array]:
    """Brackets where the cost of `moves` is least, in so many `steps` if in float32.

    `slope` has the sign of that cost's derivative.
    """
    if not isinstance(family, Gaussian | Bernoulli | Poisson):
        # Other divergences need not be convex, so look for the right valley first.
        cell = (high - low) / _SCANNED

        def scan(index: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            at = low + index * cell
            sides = [side(arms, family, means, moved) for arms, moved in moves(at)]
            cost = sum(_sum(one.arms, one.arms.take(weights) * one.divergence) for one in sides)
            return jnp.where(cost < best[0], cost, best[0]), jnp.where(cost < best[0], at, best[1])

        _, centre = lax.fori_loop(0, _SCANNED + 1, scan, (jnp.full_like(low, jnp.inf), low))
        low, high = jnp.maximum(low, centre - cell), jnp.minimum(high, centre + cell)
    return _bisect(slope, low, high, steps if low.dtype == jnp.float32 else 48)


def _bisect(
    slope: Callable[[Array], Array], low: Array, high: Array, steps: int
) -> tuple[Array, Array]:
    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, width = ends[0], ends[1] / 2
        return jnp.where(slope(low + width) >= 0, low, low + width), width

    low, width = lax.fori_loop(0, steps, halve, (low, high - low))
    return low, low + width

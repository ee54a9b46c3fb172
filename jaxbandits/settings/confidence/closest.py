"""The closest means at which some arms have caught up with others."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.arms.empirical import k_inf_and_slope
from jaxbandits.arms.families import Bernoulli, Family, Gaussian, Poisson
from jaxbandits.kernels.arrays import materialise
from jaxbandits.settings.confidence.alternatives import Arms, Side, moved_by, side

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


class _Laid(NamedTuple):
    """Arms with their numbers laid out, so that a search does not do that again at each step."""

    arms: Arms
    family: Family
    mean: Array
    weight: Array

    @classmethod
    def out(cls, arms: Arms, family: Family, means: Array, weights: Array) -> "_Laid":
        numbers = family, means, weights
        return cls(arms, *jax.tree.map(lambda values: materialise(arms.take(values)), numbers))

    def sum(self, terms: Array) -> Array:
        return jnp.where(self.arms.present, terms, 0).sum(axis=0)

    def side(self, moved: Array) -> Side:
        return Side(self.arms, moved, moved_by(self.family, self.mean, moved))

    def pull(self, moved: Array) -> Array:
        """The slope of each arm's weighted divergence, where it has been moved to."""
        move = moved - self.mean
        return jnp.where(move == 0, 0, self.weight * move / self.family.variance(moved))


def meeting(
    family: Family, means: Array, weights: Array, rising: Arms, falling: Arms, margin: Any = 0.0
) -> tuple[Side, Side]:
    """All of `rising` at or above some level, and all of `falling` at or below it plus `margin`."""
    up, down = (_Laid.out(arms, family, means, weights) for arms in (rising, falling))
    low = jnp.where(rising.present, up.mean, jnp.inf).min(axis=0)
    high = jnp.where(falling.present, down.mean, -jnp.inf).max(axis=0) - margin
    least, most = (
        family.mean_range[0] - jnp.minimum(margin, 0),
        family.mean_range[1] - jnp.maximum(margin, 0),
    )
    low, high = (jnp.clip(end, least, most) for end in (low, jnp.maximum(high, low)))

    def moves(level: Array) -> list[tuple[_Laid, Array]]:
        raised = jnp.maximum(up.mean, level[None])
        return [(up, raised), (down, jnp.minimum(down.mean, (level + margin)[None]))]

    def slope(level: Array) -> Any:
        return sum(laid.sum(laid.pull(moved)) for laid, moved in moves(level))

    low, high = jnp.broadcast_arrays(low, high)
    low, high = _least(family, moves, slope, low, high, steps=14)
    # Each side is priced at its own end of the bracket, so the cost is never overstated.
    return up.side(moves(low)[0][1]), down.side(moves(high)[1][1])


def balanced(family: Family, means: Array, weights: Array, *arms: Arms) -> tuple[Side, ...]:
    """Single arms, moved until the first two have risen to the sum of the falling rest.

    At the closest point all pull back with one force. The others follow it in closed form, which
    needs a variance that is quadratic in the mean, and the first makes up what is left.
    """
    first, rising, *falling = (_Laid.out(one, family, means, weights) for one in arms)
    gap = jnp.maximum(sum(one.mean for one in falling) - first.mean - rising.mean, 0)

    def follow(one: _Laid, force: Array) -> Array:
        """Solves weight * move = force * variance(mean + move)."""

        def with_slope(mean: Array) -> tuple[Array, Array]:
            return jax.jvp(
                lambda x: one.family.variance(x) + 0 * x, (mean,), (jnp.ones_like(mean),)
            )

        (variance, slope), (_, bend) = jax.jvp(with_slope, (one.mean,), (jnp.ones_like(one.mean),))
        ease = force / one.weight
        a, b, c = ease * bend / 2, 1 - ease * slope, ease * variance
        root = jnp.sqrt(jnp.maximum(b * b - 4 * a * c, 0))
        move = jnp.where(b > 0, 2 * c / (b + root), (b - root) / (2 * a))
        move = jnp.clip(jnp.nan_to_num(jnp.abs(move)), 0, gap) * jnp.sign(force)
        return jnp.clip(one.mean + move, *family.mean_range)

    def moves(log_force: Array) -> list[tuple[_Laid, Array]]:
        force = jnp.exp(log_force)[None]
        others = [(rising, follow(rising, force)), *((one, follow(one, -force)) for one in falling)]
        left = jnp.maximum(gap - sum(jnp.abs(moved - one.mean) for one, moved in others), 0)
        return [(first, jnp.minimum(first.mean + left, family.mean_range[1])), *others]

    def slope(log_force: Array) -> Array:
        (_, moved), *others = moves(log_force)
        made = sum(jnp.abs(to - one.mean) for one, to in others)
        # At the end of its range the first can make up nothing, so the others must move further.
        stuck = (moved >= family.mean_range[1]) & (made < gap)
        return jnp.where(stuck, -1, jnp.exp(log_force) - first.pull(moved))[0]

    # Were the variances fixed, the force would be the gap over the total ease.
    ease = sum(
        (one.family.variance(one.mean) + gap * gap) / one.weight
        for one in (first, rising, *falling)
    )
    guess = jnp.log(gap / (ease + 1e-30) + 1e-20)[0]
    _, log_force = _least(family, moves, slope, guess - 4, guess + 20, steps=20)
    return tuple(one.side(moved) for one, moved in moves(log_force))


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


def _least(
    family: Family,
    moves: Callable[[Array], list[tuple[_Laid, Array]]],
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
            cost = sum(one.sum(one.weight * one.side(to).divergence) for one, to in moves(at))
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

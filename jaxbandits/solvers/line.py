"""The least value of a function of one number, for many functions at once, under `jit`."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_SCANNED = 24
_MOST_STRIDES = 300_000

Ends = tuple[Array, Array]


class Line(NamedTuple):
    """A function on [low, high]. Between any a and b it is at least `floor(a, b)`."""

    floor: Callable[[Array, Array], Array]
    low: Array
    high: Array


def bisect(slope: Callable[[Array], Array], low: Array, high: Array, steps: int | Array) -> Ends:
    """Brackets where `slope` rises through zero. Each run may have its own number of `steps`."""

    def halve(step: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        low, high, width = state
        middle = low + width / 2
        past = slope(middle) >= 0
        new = jnp.where(past, low, middle), jnp.where(past, middle, high), width / 2
        return new if isinstance(steps, int) else _where(step < steps, new, state)

    most = steps if isinstance(steps, int) else steps.max()
    return lax.fori_loop(0, most, halve, (low, high, high - low))[:2]


def deepest(slope: Callable[[Array], Array], line: Line, steps: int) -> Ends:
    """Brackets the least value of a function with several valleys. It can miss a narrow one.

    A scan finds the cells in which `slope` turns upwards, and the two lowest are bisected.
    """
    floor, low, high = line

    def scan(index: Array, state: tuple) -> tuple:
        start, falling, best, second = state
        share, last = (index / _SCANNED).astype(low.dtype), index == _SCANNED
        # Positive numbers may span many orders of magnitude.
        end = jnp.where(low > 0, low * (high / low) ** share, low + share * (high - low))
        end = jnp.where(last, high, end)
        falls = slope(end) < 0
        cell = jnp.where(falling & (~falls | last), floor(start, end), jnp.inf), start, end
        second = _where(cell[0] < best[0], best, _where(cell[0] < second[0], cell, second))
        return end, falls, _where(cell[0] < best[0], cell, best), second

    none = jnp.full_like(low, jnp.inf), low, high
    *_, best, second = lax.fori_loop(
        1, _SCANNED + 1, scan, (low, jnp.ones_like(low, bool), none, none)
    )

    def refine(index: Array, found: tuple) -> tuple:
        scanned, *cell = _where(index == 0, best, second)
        ends = bisect(slope, cell[0], cell[1], steps)
        value = jnp.where(jnp.isfinite(scanned), floor(*ends), jnp.inf)
        return _where(value < found[0], (value, *ends), found)

    return lax.fori_loop(0, 1 + jnp.isfinite(second[0]).any(), refine, none)[1:]


def proven_least(line: Line, claim: Array) -> Array:
    """A number that the function never goes below, whatever its shape: `claim`, if that is one.

    It walks the line in strides, each so short that its floor upholds the claim. Where no stride
    does, the claim is lowered.
    """
    floor, low, high = line

    def stride(state: tuple) -> tuple:
        count, at, length, claim = state
        end = jnp.minimum(at + length, high)
        value = jnp.nan_to_num(floor(at, end), posinf=jnp.inf)
        stuck = at + length / 2 <= at
        claim = jnp.where(stuck & (at < high) & (value < claim), 0.99 * value, claim)
        holds = value >= claim
        length = jnp.minimum(length * jnp.where(holds, 1.5, 0.5), high - low)
        return count + 1, jnp.where(holds, end, at), length, claim

    _, at, _, claim = lax.while_loop(
        lambda state: (state[0] < _MOST_STRIDES) & (state[1] < high).any(),
        stride,
        (0, low, high - low, jnp.broadcast_to(claim, low.shape)),
    )
    rest = jnp.minimum(claim, jnp.nan_to_num(floor(at, high), posinf=jnp.inf))
    return jnp.where((at < high) | (low >= high), rest, claim)


def _where(mask: Array, these: tuple, those: tuple) -> tuple:
    return jax.tree.map(lambda this, that: jnp.where(mask, this, that), these, those)

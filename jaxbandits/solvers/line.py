"""The least value of a function of one number, for many functions at once, under `jit`."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.kernels.arrays import materialise

_MOST_STRIDES = 300_000

Ends = tuple[Array, Array]


class Line(NamedTuple):
    """A function on [low, high]. Between any a and b it is at least `floor(a, b)`."""

    floor: Callable[[Array, Array], Array]
    low: Array
    high: Array


def bisect(slope: Callable[[Array], Array], low: Array, high: Array, steps: int | Array) -> Ends:
    """Brackets where `slope` rises through zero. Each run may have its own number of `steps`."""

    def halve(step: Array, state: Ends) -> Ends:
        low, width = state[0], state[1] / 2
        new = jnp.where(slope(low + width) >= 0, low, low + width), width
        return new if isinstance(steps, int) else _where(step < steps, new, state)

    low, width = lax.fori_loop(0, _most(steps), halve, (low, high - low))
    return low, low + width


def deepest(slope: Callable[[Array], Array], line: Line, cells: int | Array, steps: int) -> Ends:
    """Brackets the least value of a function with several valleys. It can miss a narrow one.

    Of up to 30 `cells`, each one in which `slope` turns upwards is bisected.
    """
    floor, low, high = line
    ratio = materialise(jnp.log(high / low))

    def edge(index: Array) -> Array:
        share = index.astype(low.dtype) / cells
        # Positive numbers may span many orders of magnitude.
        inner = jnp.where(low > 0, low * jnp.exp(share * ratio), low + share * (high - low))
        return jnp.where(index >= cells, high, inner)

    def scan(index: Array, bits: Array) -> Array:
        falls = (slope(edge(index)) < 0) & (index < cells)
        return bits | (falls.astype(jnp.int32) << index.astype(jnp.int32))

    def refine(state: tuple[Array, tuple]) -> tuple[Array, tuple]:
        turns, found = state
        cell = 31 - lax.clz(turns)
        ends = bisect(slope, materialise(edge(cell)), materialise(edge(cell + 1)), steps)
        value = materialise(jnp.where(turns > 0, floor(*ends), jnp.inf))
        return turns & ~(1 << cell), _where(value < found[0], (value, *ends), found)

    # A bit for each edge at which the function falls. It counts as falling into the first.
    falls = lax.fori_loop(1, _most(cells), scan, jnp.ones_like(low, jnp.int32))
    start = falls & ~(falls >> 1), (jnp.full_like(low, jnp.inf), low, high)
    return lax.while_loop(lambda state: (state[0] > 0).any(), refine, start)[1][1:]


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


def _most(counts: int | Array) -> int | Array:
    return counts if isinstance(counts, int) else counts.max()


def _where(mask: Array, these: tuple, those: tuple) -> tuple:
    return jax.tree.map(lambda this, that: jnp.where(mask, this, that), these, those)

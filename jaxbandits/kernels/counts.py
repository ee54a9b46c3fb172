"""Binomial and Poisson draws by inversion: one uniform each, and no rejection loop."""

from itertools import accumulate
from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, UInt32

from jaxbandits.kernels.streams import to_normal, to_uniform

# Below this mean the law is summed term by term; what the terms leave out is under 1e-8.
_SMALL_MEAN = 22.0
_TERMS = 54


def binomial(trials: Array, chance: Array, bits: UInt32[Array, "..."]) -> Float[Array, "..."]:
    """Successes in `trials`. More trials or a higher chance never give fewer on the same bits."""
    mirrored = chance > 0.5
    rarer = jnp.where(mirrored, 1 - chance, chance)
    count = jnp.minimum(_quantile(trials * rarer, rarer, jnp.where(mirrored, ~bits, bits)), trials)
    return jnp.where(mirrored, trials - count, count)


def poisson(mean: Array, bits: UInt32[Array, "..."]) -> Float[Array, "..."]:
    return _quantile(mean, 0.0, bits)


def poisson_above(base: Array, rest: Array, bits: UInt32[Array, "..."]) -> Float[Array, "..."]:
    """A draw with mean `base + rest`, less the whole number `base`, which may dwarf its noise."""
    return _quantile(base + rest, 0.0, bits, base, rest)


def _quantile(
    mean: Array, chance: Array | float, bits: Array, base: Array | float = 0.0, rest: Any = None
) -> Array:
    """A binomial quantile, from the mean and the chance. Chance 0 is the Poisson limit."""
    rest = mean if rest is None else rest
    excess = _excess(jnp.maximum(mean, _SMALL_MEAN), chance, to_normal(bits))
    whole = jnp.floor(rest)
    return jnp.where(
        mean < _SMALL_MEAN,
        _summed(jnp.clip(mean, 0, _SMALL_MEAN), chance, bits) - base,
        jnp.maximum(whole + jnp.floor(rest - whole + excess), -base),
    )


def _summed(mean: Array, chance: Array | float, bits: Array) -> Array:
    # Each tail is summed from its own end, where float32 can resolve it.
    upper = bits >= jnp.uint32(2**31)
    start, decline = mean / (1 - chance), chance / (1 - chance)
    terms = [jnp.ones_like(start)]
    for k in range(_TERMS - 1):
        terms.append(terms[-1] * jnp.maximum(start - k * decline, 0) * (1 / (k + 1)))
    below, above = list(accumulate(terms)), list(accumulate(reversed(terms[1:])))
    tail = to_uniform(jnp.where(upper, ~bits, bits)) * below[-1]
    from_below = sum((mass < tail).astype(mean.dtype) for mass in below[: _TERMS // 2])
    from_above = sum((mass > tail).astype(mean.dtype) for mass in above)
    return jnp.where(upper, from_above, from_below)


def _excess(mean: Array, chance: Array | float, normal: Array) -> Array:
    """Over the mean, by Cornish and Fisher with lattice corrections, to the order of 1 / mean."""
    product, skew, square = chance * (1 - chance), 1 - 2 * chance, normal * normal
    variance = mean * (1 - chance)
    deviation = jnp.sqrt(variance)
    return (
        deviation * normal
        + (2 + 2 * chance + skew * square) / 6
        + normal * (14 * product - 2 - (1 + 2 * product) * square) / (72 * deviation)
        + skew * (2 + product) * ((3 * square + 7) * square - 16) / (1620 * variance)
    )

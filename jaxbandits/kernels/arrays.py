"""Small array idioms that XLA runs well when arms come first and runs last."""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

Tree = TypeVar("Tree")

# Up to this length a masked sum, which vectorises, beats a gather.
_SHORT_AXIS = 16


def leading(values: Array, like: Array) -> Array:
    """`values` with trailing axes added, so that it lines up with the first axes of `like`."""
    return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))


def positions(like: Array) -> Int[Array, "n ..."]:
    """Each element's position along axis 0."""
    return lax.broadcasted_iota(jnp.int32, like.shape, 0)


def one_hot(index: Int[Array, "..."], like: Array) -> Bool[Array, "n ..."]:
    """A mask for one position along axis 0. Updating through it beats a scatter."""
    return positions(like) == index


def pick(values: Array, index: Int[Array, "..."]) -> Array:
    """Each run's own entry along axis 0."""
    if len(values) <= _SHORT_AXIS:
        return jnp.where(one_hot(index, values), values, 0).sum(axis=0)
    return jnp.take_along_axis(values, index[None], axis=0, mode="clip")[0]


def materialise(values: Array) -> Array:
    """`values`, computed exactly once.

    XLA may otherwise repeat a computation for each reader, even for each element of a broadcast.
    That is slow, and the copies may round differently, so that an array no longer contains its
    own maximum. Not differentiable in reverse.
    """

    def through_a_loop(values: Array) -> Array:
        # Some CPU compilers drop the barrier before they fuse. None fuses across a loop.
        def never(values: Array) -> Array:
            first = values[(0,) * values.ndim]
            return (first > 1) & (first < 0)

        return lax.while_loop(never, jnp.negative, values)

    return lax.platform_dependent(values, cpu=through_a_loop, default=lax.optimization_barrier)


def each_run(function: Callable[..., Tree], *arguments: Any) -> Tree:
    """`function`, written for one run, applied to every lane of its arguments."""

    def lane_axis(leaf: Any) -> int | None:
        return -1 if eqx.is_array(leaf) and leaf.ndim else None

    out_axes = eqx.if_array(-1)
    return eqx.filter_vmap(function, in_axes=lane_axis, out_axes=out_axes)(*arguments)

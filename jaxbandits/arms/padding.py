"""Small instances get spare arms that are never pulled, so that they share compiled code."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.kernels.arrays import positions
from jaxbandits.kernels.tables import is_table

Tree = TypeVar("Tree")

_WIDTHS = (3, 5, 10, 15, 20)
# What a spare arm's mean is taken to be.
HOPELESS = -1e30


def padded_arms(arms: int) -> int:
    return next((width for width in _WIDTHS if width >= arms), arms)


def pad(tree: Tree, width: int, axis: int = -2) -> Tree:
    """Repeats the last arm of every array that has lanes, and arms on `axis`.

    A node with other arrays of that rank says how in its method `padded`.
    """

    def one(node: Any) -> Any:
        if hasattr(node, "padded"):
            return node.padded(width)
        if not isinstance(node, np.ndarray) or node.ndim < 2 or node.shape[axis] == width:
            return node
        return node.take(np.arange(width), axis=axis, mode="clip")

    return jax.tree.map(one, tree, is_leaf=lambda node: is_table(node) or hasattr(node, "padded"))


def only_real(real: Array | None, values: Array, filler: Any) -> Array:
    """`values` for the first `real` arms, and `filler` for the spare ones."""
    return values if real is None else jnp.where(positions(values) < real, values, filler)


def is_real(means: Array) -> Array:
    return means > HOPELESS / 2


class WithSpares:
    """For what has `arms` arms, of which the first `real` are not spare. None means all."""

    @property
    def size(self: Any) -> Any:
        return self.arms if self.real is None else self.real

    def masked(self: Any, values: Array, filler: Any) -> Array:
        return only_real(self.real, values, filler)

    def lacks(self, arm: Array) -> Array:
        return (arm < 0) | (arm >= self.size)

    def mean_over_arms(self, values: Array) -> Array:
        return self.masked(values, 0).sum(axis=0) / self.size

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


def padded_arms(arms: int) -> int:
    return next((width for width in _WIDTHS if width >= arms), arms)


def pad(tree: Tree, width: int) -> Tree:
    """Repeats the last arm of every array that has arms and lanes on its last two axes.

    A node with other arrays of that rank says how in its method `padded`.
    """

    def one(node: Any) -> Any:
        if hasattr(node, "padded"):
            return node.padded(width)
        if not isinstance(node, np.ndarray) or node.ndim < 2 or node.shape[-2] == width:
            return node
        return node.take(np.arange(width), axis=-2, mode="clip")

    return jax.tree.map(one, tree, is_leaf=lambda node: is_table(node) or hasattr(node, "padded"))


def only_real(real: Array | None, values: Array, filler: Any) -> Array:
    """`values` for the first `real` arms, and `filler` for the spare ones."""
    return values if real is None else jnp.where(positions(values) < real, values, filler)
